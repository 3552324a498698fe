"""The files that make a board serve a model.

main.py               the same for every model
hdcast/current.json   names the slot in use; replacing it switches models in one step
hdcast/a/, hdcast/b/  the slots: the module, the server and the model file
hdcast/*.state        what has been learned
"""

import json
from importlib import resources

from hdcast.compile import code
from hdcast.compile.shortening import shortened
from hdcast.compile.toolchain import compile_mpy
from hdcast.errors import HdcastError
from hdcast.model import Model, modelfile
from hdcast_boards import Board

HOME = "hdcast"
SLOTS = (f"{HOME}/a", f"{HOME}/b")
SETTINGS = f"{HOME}/current.json"
MAIN = "main.py"
MODEL_FILE = "model.hdc"
LIBRARY = "lib"
PACKAGE = "hdcast_firmware"

_STORE = ("checkpoints", "store")  # in an order in which each works with what a board had
_SERVER = ("protocol", "frames", "lines", *_STORE, "session", "rows", "typed", "server")
LINUX_SOURCES = tuple(f"{name}.py" for name in ("__init__", *_SERVER, "cpython", "linux"))

# A deploy knows its own main.py by these exact bytes, so they are a stored format.
MAIN_SOURCE = f"""\
# Written by `hdcast deploy`, which leaves this file alone once you have changed it.
import json
import sys

with open("{SETTINGS}") as file:
    settings = json.load(file)
sys.path.insert(0, settings["slot"])
__import__("{PACKAGE}.board").board.serve(**settings["serve"])
""".encode()


# Follows the store's source, to make a copy of it in the root stand for the whole package.
_SHORTCUT = f"""
__path__ = os.getcwd().rstrip("/") + "/{LIBRARY}/{PACKAGE}"
store = sys.modules["{PACKAGE}.store"] = sys.modules[__name__]
"""


def store_files(board: Board) -> dict[str, bytes]:
    """The store for a user's own program, and a copy that imports in half the time."""
    assert board.mpy_arch is not None
    source = shortened(firmware_source("store"), public=("NOR_FLASH", "SD_CARD")) + _SHORTCUT
    shortcut = compile_mpy(source, "store", board.mpy_arch)
    return firmware_files(LIBRARY, board, _STORE) | {f"{PACKAGE}.mpy": shortcut}


def board_files(
    model: Model, name: str, board: Board, form: str, uart: str | None = None, slot: str = SLOTS[0]
) -> dict[str, bytes]:
    """Every file by its path, in an order in which a board never starts half of them."""
    serve = {
        "name": name,
        "state_folder": HOME,
        "model_file": f"{slot}/{MODEL_FILE}",
        "uart": parse_uart(uart),
    }
    return {
        f"{slot}/{name}.mpy": code.module_binary(model, name, board, form),
        f"{slot}/{MODEL_FILE}": modelfile.to_bytes(model),
        **firmware_files(slot, board, (*_SERVER, "board")),
        SETTINGS: json.dumps({"slot": slot, "serve": serve}).encode(),
        MAIN: MAIN_SOURCE,
    }


def firmware_files(folder: str, board: Board, modules: tuple[str, ...]) -> dict[str, bytes]:
    assert board.mpy_arch is not None
    return {
        f"{folder}/{PACKAGE}/{name}.mpy": compile_mpy(firmware_source(name), name, board.mpy_arch)
        for name in modules
    }


def firmware_source(module: str) -> str:
    return (resources.files(PACKAGE) / f"{module}.py").read_text(encoding="utf-8")


def parse_uart(uart: str | None) -> list[int] | None:
    """ID,TX,RX[,BAUD] as four numbers."""
    if uart is None:
        return None
    fields = [field.strip() for field in uart.split(",")]
    if len(fields) not in (3, 4) or not all(field.isdecimal() for field in fields):
        raise HdcastError(f"cannot read --uart {uart!r}; write ID,TX,RX[,BAUD], as in 0,0,1,115200")
    return [int(field) for field in [*fields, "115200"][:4]]
