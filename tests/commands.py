"""Running the hdcast command in tests, and small logs to run it on."""

import csv
import io
import math
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd

import hdcast
from hdcast.cli import run, terminal

PROGRAM = [sys.executable, "-m", "hdcast"]


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


def command(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        status = run([str(argument) for argument in arguments])
    return Outcome(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def succeed(*arguments):
    outcome = command(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


def refusal(*arguments):
    """The message of a command that must fail as a user's mistake."""
    with mock.patch.object(terminal, "_QUIET_SECONDS", math.inf):  # however slow the machine
        outcome = command(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.startswith("hdcast: error: ")
    assert outcome.err.count("\n") == 1
    return outcome.err


def hourly(rows=1200, seed=0):
    """A daily cycle from 2021-03-01, with noise and a second sensor that leads it."""
    random = np.random.default_rng(seed)
    wind = random.normal(0, 1, rows).round(2)
    cycle = 20 + 5 * np.sin(np.arange(rows) * np.pi / 12)
    level = (cycle + 0.5 * np.roll(wind, 1) + random.normal(0, 0.2, rows)).round(2)
    times = pd.date_range("2021-03-01", periods=rows, freq="h")
    return pd.DataFrame({"time": times, "level": level, "wind": wind})


def table(rows=400, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.uniform(0, 10, (2, rows)).round(2)
    kind = random.choice(["oak", "ash"], rows)
    y = (3 * a - b + 5 * (kind == "oak") + random.normal(0, 0.1, rows)).round(2)
    return pd.DataFrame({"a": a, "b": b, "kind": kind, "y": y})


def wide(names=("north", "south"), rows=400):
    """Series whose sizes differ by factors of 1,000."""
    series = {name: hourly(rows, seed)["level"] * 1000**seed for seed, name in enumerate(names)}
    return pd.DataFrame({"time": hourly(rows)["time"], **series})


@cache
def forecast_model():
    return hdcast.train(hourly(), "level", inputs=["wind"], horizon=3, until="2021-03")


@cache
def regress_model():
    return hdcast.train(table(), "y", task="regress")


@cache
def wide_model():
    return hdcast.train(wide(), ["north", "south"])


def saved(folder, model, frame):
    """The paths of a model file and a CSV."""
    hdcast.save(model, folder / "model.hdc")
    frame.to_csv(folder / "log.csv", index=False)
    return folder / "model.hdc", folder / "log.csv"
