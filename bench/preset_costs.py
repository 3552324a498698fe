"""The integer presets, and what they cost on the emulated Pico."""

from typing import Any

import hdcast_boards
from hdcast.cost import footprint
from hdcast.model import Model
from hdcast_codegen.program import Words

PRESETS: dict[str, dict[str, Any]] = {
    "RegHD": {"preset": "reghd"},
    "KalmanHD": {"preset": "kalmanhd"},
    "RegHD, published": {"preset": "reghd", "options": {"form": "published"}},
    "KalmanHD, stable": {"preset": "kalmanhd", "options": {"form": "stable"}},
}
FORMS = ("viper", "native", "c")
COST_HEADER = [*FORMS, "RAM as viper, KB"]
COST_UNITS = "thousands of emulated cycles, learning / frozen"


def cost_cells(model: Model, rows: Words) -> list[str]:
    pico = hdcast_boards.load("pico")
    sizes = footprint.footprint(model, pico)

    def cell(form: str) -> str:
        if sizes[form].ram > pico.usable_ram:
            return "too large"
        both = (footprint.cycles(model, form, rows, frozen).mean for frozen in (False, True))
        return " / ".join(f"{cycles / 1000:,.0f}" for cycles in both)

    return [*map(cell, FORMS), f"{sizes['viper'].ram / 1024:.0f}"]
