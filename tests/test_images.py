"""Exporting a flash image, and booting it."""

import pytest
from device_models import plain_model, rooms_model, simulate
from numpy.testing import assert_array_equal
from uf2_files import files_in, flash_with, mount, stand_in_firmware

import hdcast
import hdcast_boards
from hdcast.deploy.pico import SerialTarget, board_files, pull
from hdcast.deploy.pico.rehearsing import make_vectors
from hdcast.errors import HdcastError

PICO, PICO_W, PICO_2 = map(hdcast_boards.load, ["pico", "pico-w", "pico2"])


@pytest.mark.parametrize("board", [PICO_W, PICO_2], ids=lambda board: board.name)
def test_image_holds_the_files_of_a_deploy(tmp_path, board):
    (tmp_path / "fw.uf2").write_bytes(stand_in_firmware(board))
    options = {"board": board.name, "name": "shed", "firmware": tmp_path / "fw.uf2"}
    (path,) = hdcast.export(plain_model(), tmp_path, format="uf2", **options)
    flash = flash_with(path.read_bytes(), bytearray(b"\xff" * board.flash_bytes))
    assert files_in(mount(flash, board)) == board_files(plain_model(), "shed", board, "native")


@pytest.mark.parametrize(
    ("firmware", "message"),
    [
        (stand_in_firmware(PICO_W), "another --board"),
        (stand_in_firmware(PICO_2), "another processor"),
        (stand_in_firmware(PICO, b"CircuitPython 9.2"), "not MicroPython"),
        (stand_in_firmware(PICO, b"MicroPython v1.22.2"), "1.22 is older than 1.23"),
        (stand_in_firmware(PICO, b"MicroPython v2.0.0"), "cannot tell which .mpy version"),
        (stand_in_firmware(PICO, b"MicroPython v1.40.0", mpy=0x1007), "of version 7.0.*writes 6.3"),
        (stand_in_firmware(PICO, mpy=0x1206), "too old"),
        (stand_in_firmware(PICO, mpy=0x0306), "native emitter"),
        (stand_in_firmware(PICO)[:5120], "blocks are missing"),
        (stand_in_firmware(PICO), "would replace the firmware"),
    ],
    ids=range(10),
)
def test_wrong_firmware_is_refused(tmp_path, firmware, message):
    path = tmp_path / "model.uf2"
    path.write_bytes(firmware)
    with pytest.raises(HdcastError, match=message):
        hdcast.export(plain_model(), tmp_path, format="uf2", firmware=path)
    assert path.read_bytes() == firmware


def test_a_later_release_that_loads_the_same_version_is_accepted(tmp_path):
    firmware = tmp_path / "firmware.uf2"
    firmware.write_bytes(stand_in_firmware(PICO, b"MicroPython v1.40.0", mpy=0x1306))
    assert hdcast.export(plain_model(), tmp_path, format="uf2", firmware=firmware)[0].exists()


@pytest.mark.firmware
def test_the_mpy_version_is_found_in_stock_firmware(tmp_path, boot_pico, firmware_image):
    mpy = int(boot_pico().run("import sys; print(sys.implementation._mpy)"))
    stored, newer = ((2 * value + 1).to_bytes(4, "little") for value in (mpy, mpy + 1))
    (tmp_path / "newer.uf2").write_bytes(firmware_image.read_bytes().replace(stored, newer))
    with pytest.raises(HdcastError, match=r"loads \.mpy files of version 7"):
        hdcast.export(plain_model(), tmp_path, format="uf2", firmware=tmp_path / "newer.uf2")


@pytest.mark.firmware
@pytest.mark.parametrize("format", ["uf2", "hex"])
def test_image_boots_and_serves(tmp_path, boot_pico, firmware_image, format):
    model = rooms_model()
    (image,) = hdcast.export(model, tmp_path, format=format, firmware=firmware_image)
    pico = boot_pico(image=image)
    rows = make_vectors(model, 40, rough=False)
    outputs, state = simulate(model, rows)
    with SerialTarget(model, pico.port) as board:
        assert_array_equal(board.run(rows), outputs)
    pico.power_cycle()
    assert_array_equal(pull(pico.port).state, state)
