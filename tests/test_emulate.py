"""`hdcast emulate`, used as a newcomer would."""

import os
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from commands import PROGRAM, refusal, succeed
from device_models import plain_model
from emulating import emulate, shown
from uf2_files import stand_in_firmware

import hdcast
import hdcast_boards
from hdcast.deploy.pico import link, pull
from hdcast.run.simulator import Simulator


@pytest.fixture
def stand_in(tmp_path):
    (tmp_path / "firmware.uf2").write_bytes(stand_in_firmware(hdcast_boards.load("pico")))
    return tmp_path / "firmware.uf2"


@pytest.mark.firmware
def test_deploy_type_reset_stop_and_pull_on_another_day(firmware_image, tmp_path):
    model, flash = plain_model(), tmp_path / "pico.flash"
    hdcast.save(model, tmp_path / "model.hdc")
    with emulate(firmware_image, "--flash", flash) as (process, port):
        succeed("deploy", tmp_path / "model.hdc", "--port", port)
        process.stdin.write("21.5\nsave\n")
        assert "forecast=21.5" in shown(process, "forecast=")
        shown(process, "ok saved")
        process.stdin.write("~reset\n")
        assert "saved state" in shown(process, "hdcast is ready")
        process.stdin.write("22.5\n")  # which only stopping saves
        shown(process, "forecast=")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    with emulate(firmware_image, "--flash", flash) as (process, port):
        learned = pull(port)
    simulator = Simulator(model)
    for reading in (21.5, 22.5):
        simulator.step_fixed(int(model.to_fixed(np.array([reading]), np.array([0]))[0]))
    assert np.array_equal(learned.state, simulator.words)


@pytest.mark.firmware
def test_a_starved_emulator_is_waited_for(firmware_image, tmp_path):
    (image,) = hdcast.export(plain_model(), tmp_path, format="uf2", firmware=firmware_image)
    with emulate(image) as (process, port):
        process.send_signal(signal.SIGSTOP)
        threading.Timer(link.PATIENCE_SECONDS + 1, process.send_signal, [signal.SIGCONT]).start()
        assert pull(port).identity == plain_model().identity


def test_it_opens_no_socket_and_has_its_flash_to_itself(stand_in, tmp_path):
    flash = tmp_path / "new folder" / "pico.flash"
    with emulate(stand_in, "--flash", flash) as (process, port):
        assert Path(port).is_char_device()
        opened = [os.readlink(path) for path in Path(f"/proc/{process.pid}/fd").iterdir()]
        assert not any(name.startswith("socket:") for name in opened)
        second = [*PROGRAM, "emulate", "--firmware", stand_in, "--flash", flash]
        refused = subprocess.run(second, capture_output=True, text=True, timeout=120)
        assert refused.returncode == 2 and "another emulated Pico" in refused.stderr
    with emulate(stand_in, "--flash", flash) as (process, port):  # though the first was killed
        assert Path(port).is_char_device()


@pytest.mark.parametrize("contents", [b"my notes", bytes(2 << 20)], ids=["short", "as long"])
def test_a_users_file_is_not_taken_for_flash(stand_in, tmp_path, contents):
    (tmp_path / "mine").write_bytes(contents)
    message = refusal("emulate", "--firmware", stand_in, "--flash", tmp_path / "mine")
    assert "not the flash of a Pico" in message
    assert (tmp_path / "mine").read_bytes() == contents
    assert {path.name for path in tmp_path.iterdir()} == {"firmware.uf2", "mine"}


@pytest.mark.parametrize(
    ("board", "cause"),
    [("pico-w", "filesystem is not that of a Raspberry Pi Pico;"), ("pico2", "another processor")],
)
def test_firmware_for_another_board_is_refused(tmp_path, board, cause):
    (tmp_path / "other.uf2").write_bytes(stand_in_firmware(hdcast_boards.load(board)))
    assert cause in refusal("emulate", "--firmware", tmp_path / "other.uf2")
