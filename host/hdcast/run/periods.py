"""How a log's readings fall into a model's periods. The kernel decides."""

from typing import NamedTuple

import numpy as np

from hdcast.model import Model
from hdcast.run.simulator import Simulator
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import FROZEN_AT, NO_CLOCK, SERIES_AT, TIME_AT, TIME_WRAP


class Periods(NamedTuple):
    """Each has an element for each row."""

    elapsed: Words  # since the series' last step: 0 if ignored, above `longest_gap` at a restart
    readings: Words  # what the step took: with `--average`, the mean of a period that closed
    clock: Words  # ticks at that step, as the kernel believes


def follow_clock(model: Model, rows: Words) -> Periods:
    """What a run of `rows` from the model's state does with their times."""
    program, shape = model.program, model.program.shape
    found = np.stack([np.ones(len(rows), np.int32), rows[:, -1], rows[:, TIME_AT]])
    if not (shape.forecasts and shape.ticks_per_second and len(rows)):
        return Periods(*found)
    order = np.argsort(rows[:, SERIES_AT], kind="stable")
    is_first = np.diff(rows[order, SERIES_AT], prepend=-1) != 0
    is_on_time = np.diff(rows[order, TIME_AT], prepend=0) % TIME_WRAP == shape.period
    is_new = (program.view(model.state, "clock") == NO_CLOCK).all()
    if is_new and not shape.averages and (is_on_time | is_first).all():
        return Periods(*found)
    simulator = Simulator(model)
    periods, reading, clock = (program.layout[n].start for n in ("periods", "reading", "clock"))
    for members in np.split(order, np.flatnonzero(is_first)[1:]):
        own = rows[members]
        own[:, FROZEN_AT] = 1
        found[:, members] = simulator.watch(own, [periods, reading, clock + own[0, SERIES_AT]]).T
    return Periods(*found)
