"""What the integer presets cost on the emulated Pico."""

import hdcast_boards
from hdcast import footprint
from hdcast.emulator.bare import emulate
from hdcast.model import Model
from hdcast.simulator import Simulator
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import FROZEN_AT

FORMS = ("viper", "native", "c")
COST_HEADER = [*FORMS, "RAM as viper, KB"]
COST_UNITS = "thousands of emulated cycles, learning / frozen"
TIMED_ROWS = 12


def mean_cycles(model: Model, form: str, rows: Words, frozen: bool) -> float:
    """Of the kernel on the last rows. The simulator takes the others, to fill the history."""
    simulator, timed = Simulator(model), rows[-TIMED_ROWS:].copy()
    simulator.run(rows[:-TIMED_ROWS])
    timed[:, FROZEN_AT] = frozen
    kernel = emulate(model.with_state(simulator.words), form)
    kernel.run(timed)
    return float(kernel.cycles.mean())


def cost_cells(model: Model, rows: Words) -> list[str]:
    pico = hdcast_boards.load("pico")
    sizes = footprint.footprint(model, pico)

    def cell(form: str) -> str:
        if sizes[form].ram > pico.usable_ram:
            return "too large"
        both = (mean_cycles(model, form, rows, frozen) for frozen in (False, True))
        return " / ".join(f"{cycles / 1000:,.0f}" for cycles in both)

    return [*map(cell, FORMS), f"{sizes['viper'].ram / 1024:.0f}"]
