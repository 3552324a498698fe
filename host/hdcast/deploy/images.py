"""One flash image of MicroPython, a model and the server."""

import re
import struct
from pathlib import Path

from hdcast.compile.toolchain import FIRST_MICROPYTHON
from hdcast.cost import footprint
from hdcast.deploy.pico import abi, board_files
from hdcast.errors import HdcastError
from hdcast.files import PathLike, write_atomically
from hdcast.model import Model
from hdcast_boards import Board
from hdcast_codegen import images

# The releases 1.N known to load our .mpy files, for a build that does not say so itself.
_KNOWN_MINORS = range(23, 31)
_WRITERS = {"uf2": images.to_uf2, "hex": images.to_hex}


def export_image(
    model: Model, folder: PathLike, format: str, board: Board, name: str, firmware: PathLike | None
) -> list[Path]:
    """Write `folder`/`name`.uf2 or .hex, given MicroPython's .uf2 for the board."""
    if board.filesystem_start is None or board.filesystem_bytes is None:
        raise HdcastError(f"a {board.title} takes no flash image; choose a Pico with --board")
    remedy = (
        f"set --firmware to MicroPython's .uf2 for the {board.title}, from micropython.org, "
        "or choose another --board"
    )
    if firmware is None:
        raise HdcastError(f"a flash image holds MicroPython too; {remedy}")
    path = Path(folder) / f"{name}.{format}"
    image = read_firmware(firmware, board, remedy)
    if path.exists() and path.samefile(firmware):
        raise HdcastError(f"the image would replace the firmware {path}; set another -o or --name")
    footprint.require_fit(model, board, "native")
    files = board_files(model, name, board, "native")
    try:
        image = images.with_files(image, files, board.filesystem_start, board.filesystem_bytes)
    except images.ImageError as error:
        raise HdcastError(f"{error}; train a smaller model") from error
    write_atomically(path, _WRITERS[format](image))
    return [path]


def read_firmware(path: PathLike, board: Board, remedy: str) -> images.Image:
    """The .uf2 at `path`, if it is a MicroPython for `board` that can load our modules."""
    try:
        with open(path, "rb") as file:
            image = images.parse_uf2(file.read(images.MAX_UF2_BYTES + 1))
        _check_firmware(image, board, path)
    except OSError as error:
        raise HdcastError(f"cannot read {path}: {error.strerror}; {remedy}") from error
    except images.ImageError as error:
        raise HdcastError(f"cannot use {path}: {error}; {remedy}") from error
    return image


def _check_firmware(image: images.Image, board: Board, path: PathLike) -> None:
    if image.family != board.uf2_family:
        raise images.ImageError("it is for another processor")
    start = min(image.sectors)
    program = image.read(start, max(image.sectors) + images.SECTOR - start)
    banner = re.search(rb"MicroPython v?(\d{1,3})\.(\d{1,3})", program)
    if banner is None:
        raise images.ImageError("it is not MicroPython")
    major, minor = int(banner[1]), int(banner[2])
    release = f"MicroPython {major}.{minor}"
    if (major, minor) < (1, _KNOWN_MINORS.start):
        raise images.ImageError(f"{release} is older than {FIRST_MICROPYTHON}")
    if (mpy := _mpy_field(program, start, major, minor)) is not None:
        if abi.architecture(mpy, f"{release} in {path}") != board.mpy_arch:
            raise images.ImageError("it runs machine code for another processor")
    elif major != 1 or minor not in _KNOWN_MINORS:
        raise images.ImageError(
            f"this hdcast cannot tell which .mpy version {release} loads, and knows "
            f"{FIRST_MICROPYTHON} to 1.{_KNOWN_MINORS[-1]}"
        )
    # A Pico and a Pico W share a family. Given the wrong one, MicroPython would find no files.
    if image.filesystem() != (board.filesystem_start, board.filesystem_bytes):
        raise images.ImageError(f"its filesystem is not that of a {board.title}")


def _mpy_field(program: bytes, address: int, major: int, minor: int) -> int | None:
    """`sys.implementation._mpy`, read from the constant tuples of a program at `address`.

    A tuple is its type, its length and its items, and the integer n is stored as 2n + 1.
    `sys.implementation` holds a name, a pointer to the tuple of the release, a pointer and `_mpy`.
    """
    numbers = re.escape(struct.pack("<2I", 2 * major + 1, 2 * minor + 1))
    for release in re.finditer(numbers, program):
        pointer = re.escape(struct.pack("<I", address + release.start() - 8))
        items = re.search(pointer + rb"...\x10(....)", program, re.DOTALL)
        if items and items[1][0] & 1:
            return int.from_bytes(items[1], "little") >> 1
    return None
