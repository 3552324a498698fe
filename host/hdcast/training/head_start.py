"""Letting the kernel itself learn the rhythm and the outlook from the log."""

import dataclasses

from hdcast.model import Model
from hdcast.run.simulator import Simulator
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import FROZEN_AT

MOST_ROWS = 200_000  # of each series: the kernel has forgotten earlier ones
# The rest of the state is about particular readings, which a trained model does not keep.
LEARNED = {
    "rhythm": (
        "moment",
        "steps",
        "gear",
        "level",
        "drift",
        "pace",
        "stir",
        "trend",
        "usually_behind",
        "size",
        "total",
    ),
    "search": ("misfit", "flat_misfit", "usual_ratio"),
    "mood": (
        "aim",
        "middle",
        "swing",
        "weekly_swing",
        "weekly_excess",
        "error",
        "seen",
        "doubt",
        "low",
    ),
    "posts": ("error", "change", "outcomes", "lead", "ramp"),
    **dict.fromkeys(("origin", "zoom_in", "zoom_out"), ()),  # the units of the others
    **dict.fromkeys(("slots", "week", "parts", "tallies", "anchor_weights", "gram"), ()),
}


def with_head_start(model: Model, rows: Words) -> Model:
    program = model.program
    if not program.shape.cycle:
        return model
    simulator, state = Simulator(model), model.state.copy()
    rows = rows[-MOST_ROWS * len(model.scales) :].copy()
    rows[:, FROZEN_AT] = 0
    simulator.watch(rows, [])
    for field in LEARNED.keys() & program.layout.keys():
        for lane in LEARNED[field] or [each.name for each in program.layout[field].field.lanes]:
            program.view(state, field, lane)[:] = program.view(simulator.words, field, lane)
    if "search" in program.layout:
        program.view(state, "search", "adrift")[:] = 1
    return dataclasses.replace(model, state=state)
