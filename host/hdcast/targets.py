"""The places where a model can run: the simulator, emulated ARM code or a board."""

from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
from numpy.typing import NDArray

import hdcast_boards
from hdcast.errors import HdcastError

if TYPE_CHECKING:
    from hdcast.model import Model

EMULATED = ("emu:viper", "emu:native", "emu:c")


class Target(Protocol):
    """A running kernel. For the same state and rows, every target gives the same words."""

    def run(self, rows: NDArray[np.int32]) -> NDArray[np.int32]:
        """Step through rows from `Model.rows`, and return the frame's outputs after each."""

    def state(self) -> NDArray[np.int32]: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...


def open_target(model: "Model", on: str = "sim", scratch: bool = False) -> Target:
    """Start `model` on "sim", on one of `EMULATED`, or on the board at the serial port `on`.

    A board carries on from what it has learned. With `scratch` it starts from the model's state,
    like the other targets, and keeps what it had learned untouched.
    """
    # Each import is left until it is needed: the emulator and pyserial are slow to load.
    if on == "sim":
        from hdcast.simulator import Simulator

        return Simulator(model)
    if on in EMULATED:
        from hdcast.emulator.bare import emulate
        from hdcast.emulator.unicorn_machine import UnicornMachine
        from hdcast.footprint import require_fit

        form = on.removeprefix("emu:")
        require_fit(model, hdcast_boards.load("pico"), form)
        return emulate(model, form, UnicornMachine("pico"))
    if not on or on.lower().startswith(("emu", "sim")) or on in ("viper", "native", "c"):
        raise HdcastError(f"unknown target {on!r}; use sim, {', '.join(EMULATED)} or a serial port")
    from hdcast.device import SerialTarget

    return SerialTarget(model, on, scratch)
