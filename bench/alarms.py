"""`chance` and `surprise` on the panel: calibration, false alarms, and the faults that they catch.

With --before-test only each series' first 70% is used, split in the same way. Settings are chosen
there.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bench import panel
from bench.protocol import Floats
from bench.studies import print_table
from hdcast.logs import sources
from hdcast.model import Model
from hdcast.run import queries
from hdcast.run.simulator import Simulator
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import FORECAST, MISSING

QUARTILES = (0.25, 0.5, 0.75)
THRESHOLDS = (3, 4, 6, 8)  # of the size of a surprise
MEAN_THRESHOLDS = (0.5, 0.75)  # of the size of its moving mean, with each cut to 2
MEAN_READINGS = 16
ONSETS = 40  # of each fault, in each series
DAY = pd.Timedelta(days=1)

# From a day of true readings and the training log's standard deviation to the faulty readings.
FAULTS: dict[str, Callable[[Floats, float], Floats]] = {
    "none": lambda day, size: day,
    "step of 0.5 SD": lambda day, size: day + size / 2,
    "step of 1 SD": lambda day, size: day + size,
    "step of 2 SD": lambda day, size: day + 2 * size,
    "drift of 2 SD a day": lambda day, size: day + np.linspace(0, 2 * size, len(day)),
    "drift of 8 SD a day": lambda day, size: day + np.linspace(0, 8 * size, len(day)),
    "stuck": lambda day, size: np.full_like(day, day[0]),
}


@dataclass(frozen=True)
class Run:
    """A model as the test begins, and its rows and outputs from there, learning as it goes."""

    series: panel.Series
    model: Model
    rows: Words
    outputs: Words

    @classmethod
    def of(cls, series: panel.Series, start: str) -> "Run":
        model, switched_on = panel.prepared(series, start)
        rows = model.rows(sources.read_for(model, series.log, {}, need_target=True))
        simulator = Simulator(model)
        simulator.run(rows[switched_on : series.test_start])
        model, rows = model.with_state(simulator.state()), rows[series.test_start :]
        return cls(series, model, rows, simulator.run(rows))

    @property
    def history(self) -> Floats:
        return self.series.values[: self.series.test_start]

    @property
    def readings(self) -> Floats:
        return self.series.values[self.series.test_start :]


def warnings(run: Run) -> pd.DataFrame:
    """For each origin, quartile and side: the chance, the forecast's yes or no, and the outcome."""
    within = max(run.model.horizon // 2, 1)
    came = sliding_window_view(run.readings[1:], within)
    usable = np.isfinite(came).all(axis=1) & (run.outputs[: len(came), FORECAST] != MISSING)
    came, outputs = came[usable], run.outputs[: len(usable)][usable]
    forecasts = run.model.from_fixed(outputs[:, FORECAST : FORECAST + within])
    parts = []
    for level in np.nanquantile(run.history, QUARTILES):
        for above, below, passes in ((level, None, np.greater), (None, level, np.less)):
            asked = queries.question(run.model, above, below, within)
            columns = {
                "chance": queries.chances(run.model, outputs, 0, asked),
                "foreseen": passes(forecasts, level).any(axis=1),
                "happened": passes(came, level).any(axis=1),
            }
            parts.append(pd.DataFrame(columns, dtype=float))
    found = pd.concat(parts)
    return found.assign(weight=1 / len(found))


def print_chances(by_series: dict[str, pd.DataFrame]) -> None:
    pooled = pd.concat(by_series.values())
    lines = []
    for fifth, rows in pooled.groupby(np.minimum(pooled["chance"] * 5 // 1, 4)):
        means = np.average(rows[["chance", "happened"]], axis=0, weights=rows["weight"])
        shares = (rows["weight"].sum() / len(by_series), *means)
        lines.append([f"{20 * fifth:.0f}-{20 * fifth + 20:.0f}%", *map("{:.1%}".format, shares)])
    print_table("Calibration", ["Stated chance", "Share of cases", "Mean", "Happened"], lines)

    lines = []
    for name, rows in {**by_series, "all": pooled}.items():
        errors = rows[["chance", "foreseen"]].sub(rows["happened"], axis=0)
        own, plain = np.average(errors**2, axis=0, weights=rows["weight"])
        lines.append([name, f"{own:.4f}", f"{plain:.4f}", f"{1 - own / plain:.1%}"])
    print_table("Brier score", ["Series", "Chance", "Yes or no", "Lower by"], lines)


def alarms(run: Run, outputs: Words, rows: Words) -> NDArray[np.bool_]:
    """For each reading that has a surprise, whether each rule raises an alarm."""
    surprises = pd.Series(queries.surprises(run.model, outputs, rows[:, -1])).dropna()
    from_zero = pd.concat([pd.Series([0.0]), surprises.clip(-2, 2)])
    means = from_zero.ewm(alpha=1 / MEAN_READINGS, adjust=False).mean().iloc[1:]
    rules = ((surprises, THRESHOLDS), (means, MEAN_THRESHOLDS))
    return np.hstack([np.greater.outer(each.abs().to_numpy(), limits) for each, limits in rules])


def faulty_days(run: Run) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Each fault's name, and the rules that raise an alarm in the day from one of its onsets."""
    length, deviation = DAY // run.series.period, float(np.nanstd(run.history))
    onsets = np.random.default_rng(0).choice(len(run.rows) - length, ONSETS, replace=False)
    healthy, faulty, done = Simulator(run.model), Simulator(run.model), 0
    for count, onset in enumerate(np.sort(onsets)):
        healthy.run(run.rows[done:onset])
        done, day = onset, slice(onset, onset + length)
        for name, fault in FAULTS.items():
            rows = run.rows[day].copy()
            rows[:, -1] = run.model.to_fixed(fault(run.readings[day], (-1) ** count * deviation))
            faulty.words[:] = healthy.words
            if len(raised := alarms(run, faulty.run(rows), rows)):
                yield name, np.asarray(raised.any(axis=0))


def print_surprises(runs: dict[str, Run]) -> None:
    """The logs have faults and freak events of their own, which count as false alarms."""
    header = [f"Beyond {limit}" for limit in THRESHOLDS]
    header += [f"Mean beyond {limit}" for limit in MEAN_THRESHOLDS]
    rates = {name: 1e4 * alarms(run, run.outputs, run.rows).mean(0) for name, run in runs.items()}
    table = list(rates.values())
    rates |= {"mean": np.mean(table, axis=0), "median": np.median(table, axis=0)}
    lines = [[name, *map("{:.1f}".format, row)] for name, row in rates.items()]
    print_table("False alarms in 10,000 readings", ["Series", *header], lines)

    days = [day for run in runs.values() for day in faulty_days(run)]
    shares = (np.mean([raised for name, raised in days if name == each], 0) for each in FAULTS)
    lines = [[name, *map("{:.0%}".format, row)] for name, row in zip(FAULTS, shares, strict=True)]
    print_table("Faults that raise an alarm within a day", ["Fault", *header], lines)


def main() -> None:
    parser = panel.argument_parser(__doc__)
    parser.add_argument("--start", choices=list(panel.STARTS), default="trained")
    parser.add_argument("--before-test", action="store_true")
    arguments = parser.parse_args()
    runs = {}
    for name, horizon in panel.peer_scores(arguments.panel, arguments.only)["horizon"].items():
        series = panel.Series.read(arguments.panel, str(name), int(horizon))
        if arguments.before_test:
            series = panel.Series(series.log[: series.test_start], series.horizon)
        runs[str(name)] = Run.of(series, arguments.start)
    print_chances({name: warnings(run) for name, run in runs.items()})
    print_surprises(runs)


if __name__ == "__main__":
    main()
