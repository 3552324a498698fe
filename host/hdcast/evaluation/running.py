"""Running the integer model over a log, and keeping only the outputs that will be scored."""

from dataclasses import dataclass, replace

import numpy as np

from hdcast.evaluation.timeline import Floats, Indexes
from hdcast.logs import Log
from hdcast.model import Model
from hdcast.model.outputs import forecast_columns
from hdcast.progress import Progress, silent
from hdcast.run.periods import follow_clock
from hdcast.run.simulator import Simulator
from hdcast.run.target import run_in_batches
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import (
    FROZEN_AT,
    HIGH,
    PREDICTION,
    SERIES_AT,
    STATUS,
)


@dataclass(frozen=True)
class Run:
    """A band is a row of forecast, low and high, in the user's units."""

    model: Model  # as it stood after the last row
    series: Words
    heads: Words  # for each entry: its status, and the band that was predicted for it
    kept: Indexes  # for each origin, its row of `wholes`
    wholes: Words  # all the outputs after each origin

    @property
    def status(self) -> Words:
        return self.heads[:, STATUS]

    def predicted(self, entries: Indexes | slice) -> Floats:
        fixed = self.heads[entries, PREDICTION : HIGH + 1]
        return self.model.from_fixed(fixed, self.series[entries, None])

    def ahead(self, origins: Indexes, horizon: int) -> Floats:
        """The band `horizon` steps after each origin."""
        fixed = self.wholes[self.kept[origins, None], forecast_columns(self.model.horizon, horizon)]
        return self.model.from_fixed(fixed, self.series[origins, None])

    def whole(self, origin: int) -> Floats:
        """The band of each step after one origin."""
        horizon = self.model.horizon
        columns = np.array([forecast_columns(horizon, step + 1) for step in range(horizon)])
        return self.model.from_fixed(self.wholes[self.kept[origin], columns], self.series[origin])


def run(
    model: Model, rows: Words, origins: Indexes, learn_from: int, progress: Progress = silent
) -> Run:
    """Step through the rows, frozen before `learn_from`. `origins` are in order."""
    rows[:, FROZEN_AT] = np.arange(len(rows)) < learn_from
    heads, wholes = np.empty((len(rows), HIGH + 1), np.int32), []
    with Simulator(model) as simulator:
        for batch, outputs in run_in_batches(simulator, rows):
            heads[batch] = outputs[:, : HIGH + 1]
            inside = slice(*np.searchsorted(origins, [batch.start, batch.stop]))
            wholes.append(outputs[origins[inside] - batch.start])
            progress(f"running the model: {batch.stop:,} of {len(rows):,} readings")
        final = model.with_state(simulator.state())
    kept = np.full(len(rows), len(origins))
    kept[origins] = np.arange(len(origins))
    return Run(final, rows[:, SERIES_AT], heads, kept, np.concatenate(wholes))


def steps_taken(model: Model, log: Log, rows: Words) -> Indexes:
    """The periods from each series' previous step, 0 for a reading that the kernel ignored."""
    steps = follow_clock(model, rows).elapsed.astype(np.int64)
    restarts = steps > model.program.shape.longest_gap
    if restarts.any() and log.time is not None and model.period_ms:
        # The kernel does not count a long outage out, but baselines look back across it.
        moved = np.flatnonzero(steps)
        order = moved[np.argsort(log.series[moved], kind="stable")]
        by_stamps = np.rint(np.diff(log.time[order], prepend=0) / model.period_ms).astype(np.int64)
        steps[order] = np.maximum(steps[order], by_stamps * restarts[order])
    return steps


def as_averaged(model: Model, log: Log) -> Log:
    """For a model that averages, the log with each period's mean on the row that closes it."""
    if not model.program.shape.averages:
        return log
    means = follow_clock(model, model.rows(log)).readings
    return replace(log, target=model.from_fixed(means, model.series_indices(log)))
