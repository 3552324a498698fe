"""Deploying through real mpremote to unix MicroPython."""

import dataclasses
import itertools
import subprocess
import sys

import numpy as np
import pytest
import serial
from device_models import (
    UNIX,
    converse,
    install_for_micropython,
    outputs_of,
    plain_model,
    request,
    rooms_model,
    row_frames,
    simulate,
    status_of,
    write_files,
)
from journaled_flash import JournaledFlash
from unix_board import UnixBoard

import hdcast_boards
from hdcast.compile import code
from hdcast.deploy import exporting
from hdcast.deploy.pico import SerialTarget, board_files, deploy, pull, survey, time_board
from hdcast.deploy.pico.rehearsing import make_vectors
from hdcast.errors import HdcastError
from hdcast.model.stored import state_crc
from hdcast_firmware import protocol

USERS_FILES = {"main.py": b"print('mine')\n", "main.py.bak": b"older", "lib/other.py": b"x = 1"}


@pytest.fixture
def start(unix_micropython, tmp_path):
    def start(model=None, files=()):
        if model:
            install_for_micropython(model, tmp_path / "flash")
        write_files(tmp_path / "flash", dict(files))
        return UnixBoard(unix_micropython, tmp_path)

    return start


def teach_without_saving(board):
    with serial.Serial(board.port, timeout=30) as port:
        port.write(b"21.5\n22.5\nstatus\n")
        assert port.read_until(b"unsaved=2").endswith(b"unsaved=2")


def mpremote(board, *commands):
    command = [sys.executable, "-m", "mpremote", "connect", board.port, *commands]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout


def test_deploy_serve_restart_and_pull(start):
    model = rooms_model()
    rows = make_vectors(model, 100, rough=False)
    expected, state = simulate(model, rows)
    with start() as board:
        deployment = deploy(model, board.port, name="rooms")
        assert deployment.form == "viper" and "identical" in deployment.summary()
        assert board.files() == board_files(model, "rooms", UNIX, "viper")
        with SerialTarget(model, board.port) as target:
            assert np.array_equal(target.run(rows), expected)
        board.power_cycle()
        assert np.array_equal(pull(board.port).state, state)


def test_learning_is_lost_only_with_the_flag(start):
    model, other = plain_model(), plain_model(high=4000)
    with start(model) as board:
        teach_without_saving(board)
        with pytest.raises(HdcastError, match="--discard-learning"):
            deploy(other, board.port)
        learned = pull(board.port)
        assert not np.array_equal(learned.state, model.state)
        assert deploy(model, board.port).kept_learning
        assert np.array_equal(pull(board.port).state, learned.state)
        assert not deploy(learned, board.port).kept_learning  # it is in the model now
        teach_without_saving(board)
        deploy(other, board.port, discard_learning=True)
        assert board.files() == board_files(other, "model", UNIX, "viper", slot="hdcast/b")


def test_mpremote_interrupts_the_server_and_nothing_is_lost(start):
    with start(plain_model()) as board:
        teach_without_saving(board)
        assert "main.py" in mpremote(board, "ls")
        assert not np.array_equal(pull(board.port).state, plain_model().state)


def test_a_users_main_is_replaced_only_with_the_flag_and_then_kept(start):
    with start(files=USERS_FILES) as board:
        with pytest.raises(HdcastError, match=r"your own main\.py.*--library.*--overwrite"):
            deploy(plain_model(), board.port)
        assert board.files() == USERS_FILES
        with (
            pytest.raises(HdcastError, match="runs no hdcast server"),
            pytest.MonkeyPatch.context() as patch,
        ):
            patch.setattr("hdcast.deploy.pico.link.PATIENCE_SECONDS", 1)
            pull(board.port)
        assert deploy(plain_model(), board.port, overwrite=True).backups == ("main.py.bak2",)
        kept = USERS_FILES | {"main.py.bak2": USERS_FILES["main.py"]}
        assert board.files() == kept | board_files(plain_model(), "model", UNIX, "viper")


def test_a_library_is_only_the_module_and_no_users_file_shadows_it(start):
    model, files = plain_model(), USERS_FILES | {"traffic.py": b"mine = 1"}
    with start(files=files) as board:
        with pytest.raises(HdcastError, match=r"your own traffic\.py.*--name"):
            deploy(model, board.port, name="traffic", library=True)
        deploy(plain_model(high=4000), board.port, name="traffic", library=True, overwrite=True)
        deploy(model, board.port, name="traffic", library=True)
        assert board.files() == USERS_FILES | {
            "traffic.py.bak": b"mine = 1",
            "lib/traffic.mpy": code.module_binary(model, "traffic", UNIX, "viper"),
        }
        assert not (board.folder / "hdcast").exists()
        assert (
            int(mpremote(board, "exec", "import traffic; print(traffic.IDENTITY)"))
            == model.identity
        )


def test_a_module_that_disagrees_with_the_simulator_is_not_installed(start, monkeypatch):
    model = plain_model()
    drifted = model.with_state(simulate(model, make_vectors(model, 20))[1])
    with start(model) as board:
        before, compile_module = board.files(), code.module_binary
        monkeypatch.setattr(code, "module_binary", lambda _, *rest: compile_module(drifted, *rest))
        with pytest.raises(HdcastError, match="other results than the simulator"):
            deploy(model, board.port)
        assert not time_board(model, board.port).identical
        assert board.files() == before
        assert pull(board.port).identity == model.identity


def test_time_board_checks_and_leaves_the_board_as_it_was(start):
    with start(files=USERS_FILES) as board:
        timing = time_board(rooms_model(), board.port)
        assert timing.identical and [form.form for form in timing.forms] == ["viper"]
        assert "identical to the simulator over 500 steps" in timing.summary()
        assert board.files() == USERS_FILES


def test_mip_installs_an_export_folder(start, tmp_path):
    model = plain_model()
    exporting.export(model, tmp_path / "export", "viper", UNIX, "traffic")
    with start() as board:
        mpremote(board, "mip", "--target", "lib", "install", str(tmp_path / "export/package.json"))
        code = "import traffic; print(traffic.Model().step_fixed(100))"
        expected, _ = simulate(model, np.array([[0, 0, -(2**30), 100]], np.int32))
        assert int(mpremote(board, "exec", code)) == expected[0, 4]


@pytest.mark.parametrize("first_install", [False, True])
def test_a_power_cut_at_any_flash_operation_leaves_the_old_or_the_new_model(
    unix_micropython, tmp_path, first_install
):
    old, new = plain_model(), plain_model(high=4000)
    rows = make_vectors(old, 12, rough=False)
    if first_install:
        flash = JournaledFlash(tmp_path, USERS_FILES)
    else:
        flash = JournaledFlash(tmp_path, board_files(old, "model", UNIX, "viper"))
        converse([unix_micropython, flash.boot, "main.py"], flash.cwd, *row_frames(rows[:10]))
        flash.add({})
    with UnixBoard(unix_micropython, tmp_path, flash.boot) as board:
        deploy(new, board.port, discard_learning=True, overwrite=first_install)
    learned = simulate(old, rows[:10])[1]
    starts = {state_crc(learned): old.with_state(learned), state_crc(new.state): new}
    outcomes = []
    for number, (files, _) in enumerate(itertools.groupby(flash.after_every_cut())):
        if first_install and files["main.py"] == USERS_FILES["main.py"]:
            outcomes.append("old")
            continue
        assert not first_install or files["main.py.bak2"] == USERS_FILES["main.py"]
        write_files(tmp_path / str(number), files)
        command = [unix_micropython, "main.py"], tmp_path / str(number)
        status = status_of(converse(*command, request(protocol.STATUS))[0][0])
        model = starts[status.state_crc]
        replies, _ = converse(*command, *row_frames(rows[10:], status.sequence + 1))
        assert np.array_equal(outputs_of(replies), simulate(model, rows[10:])[0])
        outcomes.append("new" if model is new else "old")
    assert [outcome for outcome, _ in itertools.groupby(outcomes)] == ["old", "new"]


def test_a_deploy_clears_what_a_cut_one_left(start):
    debris = {"hdcast/b/model.mpy": b"half", "hdcast/b/hdcast_firmware/rows.py": b"raise OSError"}
    with start(plain_model(), debris) as board:
        deploy(plain_model(), board.port)
        assert board.files() == board_files(plain_model(), "model", UNIX, "viper", slot="hdcast/b")


@pytest.mark.parametrize(
    ("learns", "cause"), [(False, "remove some of its files"), (True, "cannot save")]
)
def test_a_full_filesystem_stops_a_deploy_and_loses_nothing(
    unix_micropython, tmp_path, learns, cause
):
    model = plain_model()
    flash = JournaledFlash(tmp_path, board_files(model, "model", UNIX, "viper"))
    flash.fill(leaving_blocks=0 if learns else 8)
    before = flash.files()
    with UnixBoard(unix_micropython, tmp_path, flash.boot) as board:
        if learns:
            teach_without_saving(board)
        with pytest.raises(HdcastError, match=cause):
            deploy(model, board.port)
        assert np.array_equal(pull(board.port).state, model.state) != learns
    assert flash.files() == before


def facts(machine="Raspberry Pi Pico with RP2040", mpy=6 | 3 << 8, architecture=4):
    found = {"machine": machine, "version": [1, 22, 2], "mpy": mpy | architecture << 10}
    found |= {"free_ram": 100_000, "files": {}, "states": {}}
    return survey.survey(type("Mock", (), {"port": "mock", "call": lambda *_: found})(), [])


@pytest.mark.parametrize(
    ("machine", "architecture", "name", "mpy_arch", "forms"),
    [
        ("Raspberry Pi Pico with RP2040", 4, "pico", "armv6m", ("native", "viper")),
        ("Raspberry Pi Pico W with RP2040", 4, "pico-w", "armv6m", ("native", "viper")),
        ("Raspberry Pi Pico2 with RP2350", 7, "pico2", "armv6m", ("native", "viper")),
        ("Raspberry Pi Pico 2 W with RP2350", 7, "pico2-w", "armv6m", ("native", "viper")),
        ("Raspberry Pi Pico2 with RP2350-RISCV", 11, "pico", "rv32imc", ("viper",)),
        ("Generic ESP32 module with ESP32", 10, "pico", "xtensawin", ("viper",)),
    ],
)
def test_each_board_gets_its_fastest_form(machine, architecture, name, mpy_arch, forms):
    found = facts(machine, architecture=architecture)
    assert (found.board.name, found.board.mpy_arch, found.forms) == (name, mpy_arch, forms)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"mpy": 6 | 2 << 8}, r"1\.22\.2 on mock is too old; install 1\.23"),
        ({"mpy": 0, "architecture": 0}, "too old"),
        ({"mpy": 7}, "upgrade hdcast"),
        ({"architecture": 0}, "native emitter"),
    ],
)
def test_unfit_firmware_is_named(changes, cause):
    with pytest.raises(HdcastError, match=cause):
        facts(**changes)


@pytest.mark.parametrize(("architecture", "number"), [("xtensawin", 10), ("rv32imc", 11)])
def test_the_module_and_server_compile_for_the_esp32(architecture, number):
    board = dataclasses.replace(hdcast_boards.load("pico"), mpy_arch=architecture)
    files = board_files(rooms_model(), "model", board, "viper")
    for path in ("hdcast/a/model.mpy", "hdcast/a/hdcast_firmware/rows.mpy"):
        assert files[path][2] >> 2 & 15 == number


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"uart": "0;1"}, "ID,TX,RX"),
        ({"with_store": True}, "--library"),
        ({"library": True, "uart": "0,0,1"}, "no server"),
        ({"name": "../main"}, "name"),
    ],
)
def test_bad_options_are_refused_before_a_port_is_opened(tmp_path, options, cause):
    with pytest.raises(HdcastError, match=cause):
        deploy(plain_model(), str(tmp_path / "absent"), **options)
