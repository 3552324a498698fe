"""Whole horizons on a panel of real series, as multiples of a foundation model's errors.

The folder holds NAME.csv.gz for each series, with the columns `time` and `y` on a regular grid,
and chronos2.csv with each series' horizon and Chronos-2's scores at the same origins.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import hdcast
from bench.protocol import Floats
from bench.studies import print_table
from hdcast.evaluation.timeline import GOLDEN_SHARE

STARTS = {"trained": "trained on 70%", "short": "from 14 days of log", "cold": "from no log"}
ORIGINS = 300
TRAINING_SHARE = 0.7
RUN_UP = 2100  # readings that a trained model is given before the test
SHORT_LOG = pd.Timedelta(days=14)
MISS_WEIGHT = 20  # Winkler's 2 / alpha, for an interval of 90%


class Errors(NamedTuple):
    rmse: float
    mae: float
    interval: float
    coverage: float


@dataclass(frozen=True)
class Series:
    log: pd.DataFrame
    horizon: int

    @classmethod
    def read(cls, folder: Path, name: str, horizon: int) -> "Series":
        log = pd.read_csv(folder / f"{name}.csv.gz", parse_dates=["time"])
        return cls(log.set_index("time"), horizon)

    @property
    def values(self) -> Floats:
        return self.log["y"].to_numpy(float)

    @property
    def period(self) -> pd.Timedelta:
        return self.log.index[1] - self.log.index[0]

    @property
    def test_start(self) -> int:
        return int(TRAINING_SHARE * len(self.log))

    def origins(self) -> NDArray[np.int64]:
        """One reading from each of ORIGINS equal parts of the test, at varied times of day."""
        rows = np.arange(self.test_start, len(self.log) - self.horizon)
        rows = rows[np.isfinite(self.values[rows])]
        part = np.arange(ORIGINS)
        return rows[((part + part * GOLDEN_SHARE % 1) * len(rows) / ORIGINS).astype(int)]

    def outcomes(self) -> Floats:
        """For each origin, the readings that followed."""
        return self.values[np.add.outer(self.origins(), np.arange(self.horizon) + 1)]

    def rmse(self, forecasts: Floats) -> float:
        return float(np.sqrt(np.nanmean((forecasts - self.outcomes()) ** 2)))


def prepared(series: Series, start: str) -> tuple[hdcast.Model, int]:
    """The model, and the row at which it is switched on."""
    history = series.log[: series.test_start]
    run_up = history.tail(RUN_UP if start == "trained" else SHORT_LOG // series.period)
    if start == "cold":
        low, high = history["y"].min(), history["y"].max()
        model = hdcast.untrained(low, high, "y", horizon=series.horizon, every=series.period)
    else:
        model = hdcast.train(history if start == "trained" else run_up, "y", horizon=series.horizon)
    return model, len(history) - len(run_up)


def errors_of(model: hdcast.Model, series: Series, switched_on: int) -> Errors:
    """Over every step from each origin. The model learns as it goes."""
    made = hdcast.predict(model, series.log[switched_on:]).take(series.origins() - switched_on)
    forecast, low, high = (
        made.filter(regex=rf"^{part}_\d+$").to_numpy() for part in ("forecast", "low", "high")
    )
    came = series.outcomes()
    read = np.isfinite(came)
    miss, beyond = (forecast - came)[read], np.abs(came - came.clip(low, high))[read]
    winkler = (high - low)[read] + MISS_WEIGHT * beyond
    return Errors(
        np.sqrt((miss**2).mean()), np.abs(miss).mean(), winkler.mean(), (beyond == 0).mean()
    )


def peer_scores(folder: Path, names: Sequence[str] | None) -> pd.DataFrame:
    peers = pd.read_csv(folder / "chronos2.csv").set_index("series")
    return peers.loc[list(names or peers.index)]


def geometric_means(table: Sequence[Sequence[float]]) -> list[float]:
    return np.exp(np.mean(np.log(table), axis=0)).tolist()


def print_scores(folder: Path, names: Sequence[str] | None, start: str, costs: bool) -> None:
    peers, table = peer_scores(folder, names), []
    for name, peer in peers.iterrows():
        series = Series.read(folder, str(name), int(peer["horizon"]))
        model, switched_on = prepared(series, start)
        own = errors_of(model, series, switched_on)
        row = [own.rmse / peer["rmse"], own.mae / peer["mae"], own.interval / peer["interval"]]
        row.append(own.coverage)
        if costs:
            forms = hdcast.info(model).costs
            row += [forms["c"].ram, forms["viper"].ram, forms["c"].mean_cycles or np.inf]
        table.append(row)
    forms_of = [".3f", ".3f", ".3f", ".1%", ",.0f", ",.0f", ",.0f"]
    header = ["Series", "RMSE", "MAE", "Interval score", "Coverage"]
    header += ["State, bytes", "RAM as viper", "Emulated cycles as C"] * costs
    labelled = zip([*peers.index, "geometric mean"], [*table, geometric_means(table)], strict=True)
    lines = [[name, *map(format, row, forms_of)] for name, row in labelled]
    print_table(f"Errors as multiples of Chronos-2's, {STARTS[start]}", header, lines)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--panel", type=Path, required=True, help="the panel's folder")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="some of its series")
    return parser


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--start", nargs="+", choices=list(STARTS), default=list(STARTS))
    parser.add_argument("--costs", action="store_true", help="add RAM and cycles on a Pico")
    arguments = parser.parse_args()
    for start in arguments.start:
        print_scores(arguments.panel, arguments.only, start, arguments.costs)


if __name__ == "__main__":
    main()
