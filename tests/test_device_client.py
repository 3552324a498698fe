"""SerialTarget and pull against unix MicroPython, over a cable that misbehaves."""

import os
import random
import subprocess
import threading
import tty
from types import SimpleNamespace

import numpy as np
import pytest
import serial
from device_models import (
    CPYTHON_SERVER,
    install_for_cpython,
    install_for_micropython,
    plain_model,
    rooms_model,
    simulate,
)
from unix_board import REPL_KEYS, UnixBoard, null_modem

from hdcast.deploy.pico import SerialTarget, deploy, link, ports, pull, remote, visit
from hdcast.deploy.pico.rehearsing import make_vectors
from hdcast.errors import HdcastError
from hdcast.model import modelfile


@pytest.fixture
def board(unix_micropython, tmp_path):
    install_for_micropython(rooms_model(), tmp_path / "flash")
    with UnixBoard(unix_micropython, tmp_path) as board:
        yield board


@pytest.fixture
def silent_port():
    master, slave = os.openpty()
    tty.setraw(slave)
    yield os.ttyname(slave)
    os.close(master)
    os.close(slave)


@pytest.fixture
def case():
    model = rooms_model()
    rows = make_vectors(model, 120)
    rows[-1, 0] = 0
    return (model, rows, *simulate(model, rows))


def test_rows_equal_the_simulator_and_pull_brings_the_state_back(board, case, capsys):
    model, rows, expected, state = case
    for part in (slice(0, 50), slice(50, 50), slice(50, None)):
        with SerialTarget(model, board.port) as target:
            assert np.array_equal(target.run(rows[part]), expected[part])
        assert ("carries on from" in capsys.readouterr().err) == (part.start > 0)
        board.power_cycle()
    assert modelfile.to_bytes(pull(board.port)) == modelfile.to_bytes(model.with_state(state))


def test_a_scratch_run_starts_from_the_models_state_and_leaves_the_boards(board, case):
    model, rows, expected, state = case
    with SerialTarget(model, board.port) as target:
        target.run(rows)
    halfway = model.with_state(simulate(model, rows[:60])[1])
    for start, part in ((model, slice(0, 30)), (halfway, slice(60, 90))):
        with SerialTarget(start, board.port, scratch=True) as target:
            assert np.array_equal(target.run(rows[part]), expected[part])
            assert np.array_equal(target.state(), simulate(start, rows[part])[1])
    assert np.array_equal(pull(board.port).state, state)


FAULTS = {
    "lost": lambda data, at: b"",
    "repeated": lambda data, at: data * 2,
    "corrupt": lambda data, at: data[:at] + bytes([data[at] ^ 0x41 | 0x10]) + data[at + 1 :],
    "cut short": lambda data, at: data[:at],
    "start lost": lambda data, at: data[at:],
    "split": lambda data, at: data[:at] + b"\n" + data[at:],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_every_row_is_learned_once_over_a_faulty_line(board, case, fault):
    model, rows, expected, state = case
    rng, faults = random.Random(0), []

    def spoil(data):
        if rng.random() > 0.05:
            return data
        faults.append(data)
        return FAULTS[fault](data, rng.randrange(len(data)))

    with SerialTarget(model, board.port) as target:
        board.to_board = board.to_host = spoil
        assert np.array_equal(target.run(rows), expected)
        board.to_board = board.to_host = bytes
        assert np.array_equal(target.state(), state)
    assert len(faults) >= 5


def test_whole_commands_survive_every_line_arriving_twice(board, case):
    model, rows, expected, state = case
    halfway = model.with_state(simulate(model, rows[:60])[1])
    board.to_board = lambda data: data * 2
    with SerialTarget(halfway, board.port, scratch=True) as target:
        assert np.array_equal(target.run(rows[60:]), expected[60:])
    with SerialTarget(model, board.port) as target:
        assert np.array_equal(target.run(rows), expected)
    assert np.array_equal(pull(board.port).state, state)


@pytest.mark.parametrize("leaves_usb", [False, True])
def test_it_resumes_after_the_board_loses_power(board, case, capsys, leaves_usb):
    model, rows, expected, state = case
    outputs = []
    with SerialTarget(model, board.port) as target:
        for part in np.split(rows, 3):
            outputs.append(target.run(part))
            board.power_cycle()
            if leaves_usb:
                board.unplug()
                threading.Timer(0.3, board.plug_in).start()
    assert np.array_equal(np.vstack(outputs), expected)
    assert capsys.readouterr().err.count("sending again the 40 rows") == 3
    assert np.array_equal(pull(board.port).state, state)


def test_it_stops_if_the_board_goes_back_to_before_the_run(board, case):
    model, rows, _, _ = case
    with SerialTarget(model, board.port) as target:
        target.run(rows[:10])
    with SerialTarget(model, board.port) as target:
        target.run(rows[10:15])
        for path in board.folder.glob("hdcast/*.state"):
            path.write_bytes(b"damaged")
        board.power_cycle()
        with pytest.raises(HdcastError, match=r"older than this run.*answered 5 rows"):
            target.run(rows[15:])


def test_pull_says_when_the_board_fell_back(board, case, capsys):
    model, rows, _, _ = case
    with SerialTarget(model, board.port) as target:
        target.run(rows)
    (saved,) = board.folder.glob("hdcast/*.state")
    saved.write_bytes(b"damaged")
    board.power_cycle()
    assert np.array_equal(pull(board.port).state, model.state)
    assert "damaged, and fell back" in capsys.readouterr().err


def test_a_scratch_run_stops_if_the_board_restarts(board, case):
    model, rows, _, _ = case
    with SerialTarget(model, board.port, scratch=True) as target:
        target.run(rows[:10])
        board.power_cycle()
        with pytest.raises(HdcastError, match="restarted during the check"):
            target.run(rows[10:])
    assert np.array_equal(pull(board.port).state, model.state)


def test_a_pulled_cable_stops_it_and_says_how_far_it_got(board, case, monkeypatch):
    model, rows, expected, _ = case
    with SerialTarget(model, board.port) as target, monkeypatch.context() as patch:
        target.run(rows[:25])
        board.unplug()
        patch.setattr(link, "PATIENCE_SECONDS", 0.3)
        with pytest.raises(HdcastError, match=r"check the cable.*answered 25 rows"):
            target.run(rows[25:])
    board.plug_in()
    with SerialTarget(model, board.port) as target:
        assert np.array_equal(target.run(rows[25:]), expected[25:])


@pytest.mark.parametrize("repl", REPL_KEYS)
def test_a_board_left_in_any_repl_is_restarted_with_its_learning(board, repl):
    model = rooms_model()
    with serial.Serial(board.port, timeout=30) as port:
        port.write(b"21.5 series=hall\n")
        assert b"forecast=" in port.read_until(b"status=")
        port.write(REPL_KEYS[repl])
        assert b"its state is saved" in port.read_until(b">>> ")
    board.ignore_newlines_until_reset()
    assert not np.array_equal(pull(board.port).state, model.state)


def test_a_person_sees_what_they_type_and_can_correct_it(board):
    with serial.Serial(board.port, timeout=30) as port:
        port.write(b"status\r")
        port.read_until(b"save_every")
        port.readline()
        for key, echo in (
            (b"h", b"h"),
            (b"elq", b"elq"),
            (b"\x7f", b"\b \b"),
            (b"p\r", b"p\r\nok"),
        ):
            port.write(key)
            assert port.read(len(echo)) == echo


def test_another_model_is_refused(board):
    with pytest.raises(HdcastError, match="different model"):
        SerialTarget(plain_model(), board.port)


def test_the_cpython_server_on_a_serial_port(tmp_path, case):
    model, rows, expected, state = case
    install_for_cpython(model, tmp_path)
    with null_modem() as (server_end, host_end):
        with subprocess.Popen([*CPYTHON_SERVER, "--port", server_end], cwd=tmp_path) as server:
            try:
                with SerialTarget(model, host_end + "@9600") as target:
                    assert np.array_equal(target.run(rows), expected)
                assert np.array_equal(pull(host_end).state, state)
            finally:
                server.terminate()
        assert server.returncode == 0


def test_a_silent_port_is_given_up_within_ten_seconds(silent_port, monkeypatch):
    assert max(link.PATIENCE_SECONDS, visit._SERVER_SECONDS + remote._PROMPT_SECONDS) < 8
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr(remote, "_PROMPT_SECONDS", 0.3)
    for attempt in (SerialTarget, deploy):
        with pytest.raises(HdcastError, match="no answer from"):
            attempt(plain_model(), silent_port)


def test_a_busy_or_absent_port_is_named(silent_port, tmp_path):
    for attempt in (SerialTarget, deploy):
        with (
            serial.Serial(silent_port, exclusive=True),
            pytest.raises(HdcastError, match="another"),
        ):
            attempt(plain_model(), silent_port)
        with pytest.raises(HdcastError, match="no such port"):
            attempt(plain_model(), str(tmp_path / "absent"))


def test_boards_are_found_by_usb_id(monkeypatch):
    def listed(*devices):
        listing = [SimpleNamespace(device=name, vid=vid, pid=5) for name, vid in devices]
        monkeypatch.setattr(ports.list_ports, "comports", lambda: listing)
        return ports.find_port(None)

    assert listed(("modem", 0x1234), ("console", None), ("pico", 0x2E8A)) == "pico"
    with pytest.raises(HdcastError, match=r"several boards \(a, b\).*--port"):
        listed(("b", 0x2E8A), ("a", 0x2E8A))
    with pytest.raises(HdcastError, match=r"no Pico.*modem"):
        listed(("modem", 0x1234))
