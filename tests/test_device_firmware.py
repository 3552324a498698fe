"""Stock MicroPython on the emulated Pico, through real mpremote."""

import random
import re
import time
from pathlib import Path

import numpy as np
import pytest
from device_fuzz import random_lines
from device_models import plain_model, rooms_model, row_frames, simulate
from unix_board import REPL_KEYS

import hdcast_boards
from hdcast.deploy.pico import SerialTarget, board_files, deploy, pull, time_board, with_saved_state
from hdcast.deploy.pico.rehearsing import make_vectors
from hdcast.errors import HdcastError

pytestmark = pytest.mark.firmware
PICO = hdcast_boards.load("pico")
EXAMPLE = Path(__file__).parents[1] / "examples/temperature/main.py"
(ROW,) = row_frames(np.zeros((1, 4), np.int32))


def test_deploy_stream_reset_carry_on_pull_and_continue_on_the_host(boot_pico):
    model, pico = rooms_model(), boot_pico({})
    rows = make_vectors(model, 2400)
    expected, _ = simulate(model, rows)
    assert deploy(model, pico.port).form == "native"
    for part in (slice(0, 2000), slice(2000, 2200)):
        with SerialTarget(model, pico.port) as target:
            assert np.array_equal(target.run(rows[part]), expected[part])
        pico.power_cycle()
    assert np.array_equal(simulate(pull(pico.port), rows[2200:])[0], expected[2200:])


def test_a_uart_serves_viper_and_a_power_cut_in_mid_stream_is_mended(boot_pico):
    model, pico = plain_model(), boot_pico({})
    rows = make_vectors(model, 100)
    expected, state = simulate(model, rows)
    deploy(model, pico.port, form="viper", uart="0,0,1")
    with SerialTarget(model, pico.uart.port) as target:
        assert np.array_equal(target.run(rows[:50]), expected[:50])
        pico.power_cycle()
        assert np.array_equal(target.run(rows[50:]), expected[50:])
        assert np.array_equal(target.state(), state)
    with pytest.raises(HdcastError, match="bad TX pin"):
        deploy(model, pico.port, uart="0,2,3")


def test_ctrl_c_in_mid_stream_saves_a_whole_number_of_rows(boot_pico, tmp_path):
    model, rng = plain_model(), random.Random(0)
    pico = boot_pico(board_files(model, "model", PICO, "viper"))
    rows, done = make_vectors(model, 1000), 0
    for _ in range(4):
        pico.usb.read_until(b"try: help")
        pico.usb.write(b"".join(row_frames(rows[done : done + 100], done + 1)))
        for _ in range(rng.randint(1, 40)):
            pico.usb.read_until(b";\n")
            done += 1
        pico.usb.write(b"\x03" * rng.randint(1, 2))
        done += pico.usb.read_until(b"its state is saved").count(b":r")
        pico.power_cycle()
        (saved,) = (data for path, data in pico.files().items() if path.endswith(".state"))
        (tmp_path / "saved").write_bytes(saved)
        sequence = int.from_bytes(saved[16:20], "little")
        assert sequence in (done, done + 1)  # the last reply may have been cut off
        done = sequence
        expected = simulate(model, rows[:done])[1]
        assert np.array_equal(with_saved_state(model, tmp_path / "saved").state[1:], expected[1:])


@pytest.mark.parametrize("line", [b"21.5\n", ROW], ids=["typed", "frame"])
def test_an_idle_board_saves_by_itself(boot_pico, line):
    pico = boot_pico(board_files(plain_model(), "model", PICO, "viper"), idle_speed=1000)
    pico.usb.read_until(b"try: help\r\n")
    pico.usb.write(line)
    assert not pico.usb.read_until(b"\n").startswith(b"error")
    deadline = time.monotonic() + 120
    while not any(path.endswith(".state") for path in pico.files()):
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.parametrize("repl", REPL_KEYS)
def test_a_board_left_in_any_repl_is_restarted_with_its_learning(boot_pico, repl):
    model = plain_model()
    pico = boot_pico(board_files(model, "model", PICO, "native"))
    rows = make_vectors(model, 1, rough=False)
    pico.usb.read_until(b"try: help")
    pico.usb.write(row_frames(rows)[0])
    pico.usb.read_until(b";\n")
    pico.usb.write(b"\x03")
    pico.usb.read_until(b">>> ")
    pico.usb.write(REPL_KEYS[repl])
    assert np.array_equal(pull(pico.port).state, simulate(model, rows)[1])


def test_a_typed_reading_is_answered_after_garbage(boot_pico):
    model = rooms_model()
    pico = boot_pico(board_files(model, "model", PICO, "native"))
    pico.usb.read_until(b"try: help")
    pico.usb.write(random_lines(model, random.Random(0), 150).replace(b"\x03", b""))
    pico.usb.write(b"\n" + b";" * 64 + b"\nreset yes\n21.5 1 shut series=hall\nhelp\n")
    pico.usb.read_until(b"ok reset\r\n")
    forecast = re.search(rb"forecast=([\d.]+),", pico.usb.read_until(b"save reset"))[1]
    assert float(forecast) == pytest.approx(21.5, abs=5)


@pytest.mark.parametrize("sent", [b"", b"21", ROW, ROW + ROW[:9]], ids=range(4))
def test_mpremotes_keys_stop_the_server_wherever_it_waits(boot_pico, sent):
    pico = boot_pico(board_files(plain_model(), "model", PICO, "native"), idle_speed=100)
    pico.usb.read_until(b"try: help")
    pico.usb.write(sent)
    time.sleep(2)
    pico.usb.write(b"\r\x03\r\x01")  # in one USB packet, which is the worst case
    pico.usb.read_until(b"its state is saved")
    if sent != ROW + ROW[:9]:  # there the Ctrl-A is read as the rest of the row
        pico.usb.read_until(b"raw REPL")


def test_time_board_runs_both_forms(boot_pico):
    pico = boot_pico({})
    timing = time_board(plain_model(), pico.port)
    native, viper = timing.forms
    assert timing.identical and 0 < native.median_cycles < viper.median_cycles
    assert pico.files() == {}


def test_the_temperature_example(boot_pico):
    pico = boot_pico({"main.py": EXAMPLE.read_text()})
    deploy(plain_model(), pico.port, name="temperature", library=True, with_store=True)
    for note in (b"using the exported state", b"using the saved state"):
        pico.idle_speed = 1000
        pico.power_cycle()
        assert note in pico.usb.read_until(b" state")
        for counts, celsius in ((876, 27.04), (880, 25.17)):
            pico.chip.rp2040.adc.channel_values[4] = counts
            pico.usb.read_until(b"now %.2f" % celsius)
            for _ in range(20):
                line = pico.usb.read_until(b"C\r\n")
            forecast = float(re.search(rb"next (\S+)", line)[1])
            assert forecast == pytest.approx(celsius, abs=0.3)
