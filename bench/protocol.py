"""The KalmanHD paper's protocol for series, and shuffled five-fold validation for tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdcast import training
from hdcast.evaluation.noise import add_noise
from hdcast.model import Model
from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel.frame import FORECAST, FROZEN_AT, MISSING, PREDICTION, SERIES_AT
from trials.samples import series_log

Floats = NDArray[np.float64]

DATA = Path("data")
WINDOW = 20
NOISES = (None, "gaussian:0.1", "gaussian:0.5", "poisson:0.3", "missing:0.2")


def load_series(data: Path, name: str) -> Floats:
    """Time by series, each scaled to [0, 1]."""
    values = np.loadtxt(data / "series" / f"{name}.csv.gz", delimiter=",", skiprows=1, ndmin=2)
    spans = np.ptp(values, axis=0)
    return (values - values.min(0)) / np.where(spans, spans, 1)


def split(length: int) -> tuple[slice, slice]:
    """The steps to train on and to test on: the first 70% of the windows, and the next 20%."""
    trained, tested = (WINDOW + int((length - WINDOW) * share) for share in (0.7, 0.9))
    return slice(0, trained), slice(trained, tested)


def noisy(clean: Floats, noise: str | None, seed: int) -> Floats:
    return add_noise(clean, noise, seed) if noise else clean


def train_series(values: Floats, **settings: Any) -> Model:
    """Train on the first 70%, with the protocol's window and otherwise default settings."""
    log = series_log(values[split(len(values))[0]])
    return training.train(log, training.Settings(**{"window": WINDOW, **settings}))


def test_errors(model: Model, seen: Floats, clean: Floats, frozen: bool = True) -> Floats:
    """Errors against `clean` over the test steps, with `seen` as the model's input."""
    test = split(len(clean))[1]
    rows = model.rows(series_log(seen[: test.stop]), frozen)
    rows[: test.start * clean.shape[1], FROZEN_AT] = 1  # the earlier steps only fill the history
    fixed = Simulator(model).run(rows)[:, PREDICTION]
    # A series with no reading yet has no forecast. It is scored as if that were its offset.
    predicted = model.from_fixed(np.where(fixed == MISSING, 0, fixed), rows[:, SERIES_AT])
    return predicted.reshape(-1, clean.shape[1])[test] - clean[test]


def last_step_errors(model: Model, values: Floats) -> Floats:
    """A frozen model's errors at the end of its horizon, over the test steps."""
    test, horizon = split(len(values))[1], model.horizon
    rows = model.rows(series_log(values[: test.stop - horizon]), frozen=True)
    fixed = Simulator(model).watch(rows, [model.outputs[FORECAST + horizon - 1]])[:, 0]
    predicted = model.from_fixed(fixed, rows[:, SERIES_AT]).reshape(-1, values.shape[1])
    return predicted[test.start - horizon :] - values[test]


def mitv(data: Path) -> tuple[Model, NDArray[np.int32]]:
    """The default model for mitv, and its test steps as kernel input, learning."""
    values = load_series(data, "mitv")
    model = train_series(values)
    return model, model.rows(series_log(values[split(len(values))[1]]))


def load_table(data: Path, name: str) -> tuple[Floats, Floats]:
    table = np.loadtxt(data / "tabular" / f"{name}.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def folds(count: int) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """The rows to train on and to test on, five times."""
    for test in np.array_split(np.random.default_rng(0).permutation(count), 5):
        yield np.setdiff1d(np.arange(count), test), test
