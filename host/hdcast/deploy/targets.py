"""The places where a model can run: the simulator, emulated ARM code or a board."""

import hdcast_boards
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.run.target import Target

EMULATED = ("emu:viper", "emu:native", "emu:c")


def open_target(model: Model, on: str = "sim", scratch: bool = False) -> Target:
    """Start `model` on "sim", on one of `EMULATED`, or on the board at the serial port `on`.

    A board carries on from what it has learned. With `scratch` it starts from the model's state,
    like the other targets, and keeps what it had learned untouched.
    """
    # Each import is left until it is needed: the emulator and pyserial are slow to load.
    if on == "sim":
        from hdcast.run.simulator import Simulator

        return Simulator(model)
    if on in EMULATED:
        from hdcast.cost.footprint import require_fit
        from hdcast.run.emulator.bare import emulate
        from hdcast.run.emulator.unicorn_machine import UnicornMachine

        form = on.removeprefix("emu:")
        require_fit(model, hdcast_boards.load("pico"), form)
        return emulate(model, form, UnicornMachine("pico"))
    if not on or on.lower().startswith(("emu", "sim")) or on in ("viper", "native", "c"):
        raise HdcastError(f"unknown target {on!r}; use sim, {', '.join(EMULATED)} or a serial port")
    from hdcast.deploy.pico import SerialTarget

    return SerialTarget(model, on, scratch)
