"""What a board is, and what is on it."""

import json
import re
from dataclasses import dataclass, replace

import hdcast_boards
from hdcast.deploy.pico import abi, layout
from hdcast.deploy.pico.remote import Remote
from hdcast_boards import Board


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
        return ("native", "viper") if self.board.runs_native else ("viper",)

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
    architecture = abi.architecture(mpy, f"MicroPython {version} on {port}")
    boards = [hdcast_boards.load(name) for name in hdcast_boards.names()]
    alike = [board for board in boards if board.mpy_arch == architecture]
    title = re.sub(r"Pico2", "Pico 2", machine)
    named = [board for board in alike if title.startswith(board.title)]
    if named:
        return max(named, key=lambda board: len(board.title))
    base = hdcast_boards.load("unix" if architecture == "x64" else "pico")
    return replace(base, title=machine, mpy_arch=architecture, usable_ram=free_ram)
