"""Logs to try a model on, and its errors on them."""

from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import NDArray

from hdcast.logs import Log, Request, read_log
from hdcast.model import Model
from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel.frame import PREDICTION

Floats = NDArray[np.float64]


@cache
def weather() -> Log:
    with resources.as_file(resources.files("hdcast") / "demo_data/weather.csv.gz") as path:
        return read_log(path, Request(target=("temperature",), inputs=()))


def series_log(values: Floats) -> Log:
    """A log of time by series, with no time stamps."""
    steps, count = values.shape
    return Log(
        target=values.ravel(),
        inputs={},
        time=None,
        series=np.tile(np.arange(count, dtype=np.int32), steps),
        series_names=tuple(map(str, range(count))) if count > 1 else (),
        row=np.repeat(np.arange(steps), count),
        target_name="value",
    )


def table_log(rows: Floats, targets: Floats) -> Log:
    return Log(
        target=targets,
        inputs={f"x{index}": column for index, column in enumerate(rows.T)},
        time=None,
        series=np.zeros(len(targets), np.int32),
        series_names=(),
        row=np.arange(len(targets)),
        target_name="target",
    )


def predictions(model: Model, log: Log, frozen: bool = True) -> Floats:
    """What the integer model predicts for each entry before it sees it."""
    fixed = Simulator(model).run(model.rows(log, frozen))[:, PREDICTION]
    return model.from_fixed(fixed, model.series_indices(log))


def rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))
