"""UF2, Intel hex and littlefs, without a model or MicroPython."""

import io
import random

import pytest
from intelhex import IntelHex
from uf2_files import ERRATUM, FLASH, block, files_in, flash_with, mount, stand_in_firmware, uf2

import hdcast_boards
from hdcast_codegen import images

PICO = hdcast_boards.load("pico")
FAMILY = PICO.uf2_family
FILES = {"main.py": b"print(1)\n", "lib/deep/big.bin": random.Random(0).randbytes(20_000)}


def merged(board, files=FILES):
    image = images.parse_uf2(stand_in_firmware(board))
    return images.with_files(image, files, board.filesystem_start, board.filesystem_bytes)


@pytest.mark.parametrize("name", ["pico", "pico-w", "pico2", "pico2-w"])
def test_both_formats_hold_the_firmware_and_the_files(name):
    board = hdcast_boards.load(name)
    image = merged(board)
    assert image.filesystem() == (board.filesystem_start, board.filesystem_bytes)
    data = images.to_uf2(image)
    assert data.startswith(ERRATUM) == name.startswith("pico2")
    flash = flash_with(data, bytearray(b"\xff" * board.flash_bytes))
    assert flash[4000:5000] == b"\x55" * 1000
    assert files_in(mount(flash, board)) == FILES
    records = IntelHex(io.StringIO(images.to_hex(image).decode()))
    assert records.maxaddr() < FLASH + board.flash_bytes
    assert all(
        records.gets(a, b - a) == flash[a - FLASH : b - FLASH] for a, b in records.segments()
    )
    assert len(records) == len(data.removeprefix(ERRATUM)) // 2
    assert images.parse_uf2(data) == image


def test_nothing_of_a_used_board_shows_through():
    flash = flash_with(images.to_uf2(merged(PICO)), bytearray(b"\xff" * PICO.flash_bytes))
    used = mount(flash, PICO)
    for turn in range(200):  # raises the revision of both blocks of each directory
        for path in ("main.py", "lib/old.txt", "lib/deep/old.txt"):
            with used.open(path, "wb") as file:
                file.write(b"%d" % turn)
    flash[PICO.filesystem_start - FLASH :] = used.context.buffer
    assert files_in(mount(flash_with(images.to_uf2(merged(PICO)), flash), PICO)) == FILES


def test_files_that_do_not_fit():
    with pytest.raises(images.ImageError, match="do not fit a 32 KB"):
        images.littlefs_sectors({"big": bytes(40_000)}, 32 << 10)


GOOD = uf2(bytes(1024), FAMILY)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "512-byte"),
        (GOOD[:-1], "512-byte"),
        (GOOD[:-512], "missing"),
        (GOOD + bytes(512), "block 4 is not a UF2 block"),
        (GOOD + GOOD, "two blocks"),
        (ERRATUM, "missing"),
        (block(0x20000000, b"", 0, 1, FAMILY), "not a page"),
        (block(FLASH + 1, b"", 0, 1, FAMILY), "not a page"),
        (block(FLASH, b"", 0, 2, FAMILY) + block(FLASH + 256, b"", 1, 2, 7), "one kind of chip"),
    ],
    ids=range(9),
)
def test_damaged_files_are_refused(data, message):
    with pytest.raises(images.ImageError, match=message):
        images.parse_uf2(data)
