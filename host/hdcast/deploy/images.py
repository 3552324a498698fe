"""One flash image of MicroPython, a model and the server."""

import re
from pathlib import Path

from hdcast.cost import footprint
from hdcast.deploy.pico import board_files
from hdcast.errors import HdcastError
from hdcast.files import PathLike, write_atomically
from hdcast.model import Model
from hdcast_boards import Board
from hdcast_codegen import images

_OLDEST_MICROPYTHON = (1, 23)  # the first that loads the machine code in our .mpy files
_WRITERS = {"uf2": images.to_uf2, "hex": images.to_hex}


def export_image(
    model: Model, folder: PathLike, format: str, board: Board, name: str, firmware: PathLike | None
) -> list[Path]:
    """Write `folder`/`name`.uf2 or .hex, given MicroPython's .uf2 for the board."""
    if board.filesystem_start is None or board.filesystem_bytes is None:
        raise HdcastError(f"a {board.title} takes no flash image; choose a Pico with --board")
    remedy = f"set --firmware to MicroPython's .uf2 for the {board.title}, from micropython.org"
    if firmware is None:
        raise HdcastError(f"a flash image holds MicroPython too; {remedy}")
    path = Path(folder) / f"{name}.{format}"
    try:
        with open(firmware, "rb") as file:
            image = images.parse_uf2(file.read(images.MAX_UF2_BYTES + 1))
        _check_firmware(image, board)
    except OSError as error:
        raise HdcastError(f"cannot read {firmware}: {error.strerror}; {remedy}") from error
    except images.ImageError as error:
        raise HdcastError(f"cannot use {firmware}: {error}; {remedy}") from error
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


def _check_firmware(image: images.Image, board: Board) -> None:
    if image.family != board.uf2_family:
        raise images.ImageError("it is for another processor")
    program = b"".join(sector for _, sector in sorted(image.sectors.items()))
    version = re.search(rb"MicroPython v?(\d{1,3})\.(\d{1,3})", program)
    if version is None:
        raise images.ImageError("it is not MicroPython")
    if (found := (int(version[1]), int(version[2]))) < _OLDEST_MICROPYTHON:
        oldest = "{}.{}".format(*_OLDEST_MICROPYTHON)
        raise images.ImageError(f"MicroPython {found[0]}.{found[1]} is older than {oldest}")
    # A Pico and a Pico W share a family. Given the wrong one, MicroPython would find no files.
    if image.filesystem() != (board.filesystem_start, board.filesystem_bytes):
        raise images.ImageError("its filesystem is laid out for another --board")
