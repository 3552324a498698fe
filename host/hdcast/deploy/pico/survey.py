"""What a board is, and what is on it."""

import json
import re
from dataclasses import dataclass, replace

import hdcast_boards
from hdcast.deploy.pico import layout
from hdcast.deploy.pico.remote import Remote
from hdcast.errors import HdcastError
from hdcast_boards import Board

# In the order of the field in sys.implementation._mpy.
_ARCHITECTURES = (
    *(None, "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"),
    *("xtensa", "xtensawin", "rv32imc"),
)
_THUMB = "armv6m"  # which every later Cortex-M also runs
_MPY_VERSION = (6, 3)
_FIRST_RELEASE = "1.23"


@dataclass(frozen=True)
class Survey:
    machine: str
    version: str
    board: Board
    free_ram: int
    files: dict[str, bytes | None]  # the start of each file asked about; None for a folder
    states: dict[str, bytes]  # the header of each saved state, by file name

    @property
    def forms(self) -> tuple[str, ...]:
        """The forms that the board can run, fastest first."""
        return ("native", "viper") if self.board.mpy_arch == _THUMB else ("viper",)

    @property
    def spare_slot(self) -> str:
        """The slot that the board does not start from."""
        try:
            in_use = json.loads(self.files.get(layout.SETTINGS) or b"{}")["slot"]
        except (ValueError, KeyError, TypeError):
            in_use = None
        return layout.SLOTS[in_use == layout.SLOTS[0]]


def survey(remote: Remote, paths: list[str]) -> Survey:
    facts = remote.call("survey", layout.HOME, [layout.SETTINGS, *paths])
    version = ".".join(map(str, facts["version"]))
    files = {path: start and bytes.fromhex(start) for path, start in facts["files"].items()}
    return Survey(
        machine=facts["machine"],
        version=version,
        board=_board(remote.port, facts["machine"], version, facts["mpy"], facts["free_ram"]),
        free_ram=facts["free_ram"],
        files={path: b"" if start == "" else start for path, start in files.items()},
        states={name: bytes.fromhex(start or "") for name, start in facts["states"].items()},
    )


def _board(port: str, machine: str, version: str, mpy: int, free_ram: int) -> Board:
    mpy_version, number = (mpy & 255, mpy >> 8 & 3), mpy >> 10 & 15
    if mpy_version < _MPY_VERSION:
        raise HdcastError(
            f"MicroPython {version} on {port} is too old; "
            f"install {_FIRST_RELEASE} or later from micropython.org"
        )
    if mpy_version > _MPY_VERSION:
        raise HdcastError(
            f"MicroPython {version} on {port} has a newer .mpy format than this hdcast writes; "
            "upgrade hdcast, or copy the source from `hdcast export --format viper`"
        )
    architecture = _ARCHITECTURES[number] if number < len(_ARCHITECTURES) else None
    if architecture is None:
        raise HdcastError(
            f"MicroPython on {port} cannot load machine code that hdcast can make; "
            "install a build with the native emitter, or use `hdcast export --format c`"
        )
    if architecture.startswith("armv7"):
        architecture = _THUMB
    boards = [hdcast_boards.load(name) for name in hdcast_boards.names()]
    alike = [board for board in boards if board.mpy_arch == architecture]
    title = re.sub(r"Pico2", "Pico 2", machine)
    named = [board for board in alike if title.startswith(board.title)]
    if named:
        return max(named, key=lambda board: len(board.title))
    base = hdcast_boards.load("unix" if architecture == "x64" else "pico")
    return replace(base, title=machine, mpy_arch=architecture, usable_ram=free_ram)
