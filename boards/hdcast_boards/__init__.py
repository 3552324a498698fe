"""Facts about boards, one TOML file each."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources


@dataclass(frozen=True)
class Board:
    name: str
    title: str
    core: str
    word_bits: int
    clock_hz: int
    usable_ram: int  # bytes that a model may take, with room left for the server
    c_target: str  # zig's names for the platform and the processor
    c_cpu: str
    mpy_arch: str | None = None  # None where hdcast runs under CPython
    flash_start: int | None = None
    flash_bytes: int | None = None
    filesystem_start: int | None = None
    filesystem_bytes: int | None = None
    uf2_family: int | None = None
    usb_id: str | None = None

    @property
    def runs_native(self) -> bool:
        """Whether its MicroPython runs the native form, which is Thumb code for any Cortex-M."""
        return (self.mpy_arch or "").startswith(("armv6m", "armv7"))


def names() -> list[str]:
    files = resources.files(__name__).iterdir()
    return sorted(file.name.removesuffix(".toml") for file in files if file.name.endswith(".toml"))


@cache
def load(name: str) -> Board:
    if name not in names():
        raise LookupError(f"unknown board {name!r}; choose one of {', '.join(names())}")
    facts = tomllib.loads((resources.files(__name__) / f"{name}.toml").read_text())
    return Board(name=name, **facts)
