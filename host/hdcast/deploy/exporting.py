"""Turning a model into files for a board."""

import json
from pathlib import Path

from hdcast.compile import freezing
from hdcast.compile.code import c_header, check_name, module_binary, module_source
from hdcast.cost import footprint
from hdcast.deploy import images, pi
from hdcast.errors import HdcastError
from hdcast.files import PathLike, write_atomically
from hdcast.model import Model
from hdcast_boards import Board

FORMATS = ("viper", "native", "c", "uf2", "hex")


def _module_files(model: Model, name: str, board: Board, form: str) -> dict[str, bytes]:
    package = {"urls": [[f"{name}.mpy", f"{name}.mpy"]], "version": f"{model.identity:08x}"}
    return {
        f"{name}.mpy": module_binary(model, name, board, form),
        "package.json": json.dumps(package, indent=2).encode() + b"\n",
        # Beside the .mpy, the source would be imported in its place.
        f"source/{name}.py": module_source(model, name, board, form).encode(),
    }


def export(
    model: Model,
    folder: PathLike,
    format: str,
    board: Board,
    name: str,
    firmware: PathLike | None = None,
    frozen: bool = False,
) -> list[Path]:
    check_name(name)
    if format not in FORMATS:
        raise HdcastError(f"unknown format {format!r}; choose one of {', '.join(FORMATS)}")
    if frozen:
        if format in ("uf2", "hex") or (board.mpy_arch is None and format != "c"):
            raise HdcastError(
                "--frozen is for a module or a header, and not for a server; "
                "choose --format viper, native or c, or on a Pi, c"
            )
        model = freezing.frozen(model, format)
    if format in ("uf2", "hex"):
        return images.export_image(model, folder, format, board, name, firmware)
    if firmware is not None:
        raise HdcastError("--firmware goes into a flash image; add --format uf2 or hex")
    if board.mpy_arch is None and format != "c":
        return pi.export_folder(model, folder, board, name)
    footprint.require_fit(model, board, format)
    if format == "c":
        files = {f"{name}.h": c_header(model, name).encode()}
    else:
        files = _module_files(model, name, board, format)
    for path, data in files.items():
        write_atomically(Path(folder, path), data)
    return [Path(folder, path) for path in files]
