"""A board that sleeps: the time and erases of a wake, ten years of wear, and the example node.

`time` and `node` need stock MicroPython in HDCAST_PICO_UF2, and `wear` its unix port.
"""

import argparse
import os
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd

import hdcast
from bench.panel import Series, prepared
from bench.studies import print_table
from trials import sleeping

CYCLES_A_MILLISECOND = 125_000
FREE_BLOCKS = (320, 170, 40, 12)  # of a Pico's 352

Case = tuple[hdcast.Model, "pd.Series[float]"]  # with the readings that follow its training


def cases(panel: Path | None) -> dict[str, Case]:
    with resources.as_file(resources.files("hdcast") / "demo_data/weather.csv.gz") as path:
        weather = pd.read_csv(path, index_col="time", parse_dates=True)
    found = {
        f"demo, horizon {horizon}": (
            hdcast.train(weather, "temperature", horizon=horizon, until="2021-09"),
            weather["temperature"].loc["2021-10":],
        )
        for horizon in (1, 24)
    }
    if panel:
        series = Series.read(panel, "air_temperature", 24)
        readings = series.log["y"].iloc[series.test_start :].dropna()
        found["air_temperature, horizon 24"] = prepared(series, "trained")[0], readings
    return found


def print_times(models: dict[str, Case], wakes: int, form: str) -> None:
    table = []
    for name, (model, readings) in models.items():
        rows = [
            (reading, int(time.timestamp())) for time, reading in readings.iloc[: wakes + 2].items()
        ]
        cycles, erases = sleeping.wake_costs(os.environ["HDCAST_PICO_UF2"], model, form, rows)
        parts = cycles[2:] / CYCLES_A_MILLISECOND  # the first two make the files
        whole = parts.sum(axis=1)
        figures = [*parts.mean(axis=0), whole.mean(), whole.max()]
        table.append([name, *(f"{ms:.1f}" for ms in figures), f"{erases[2:].mean():.2f}"])
    header = ["Model", *map(str.capitalize, sleeping.WAKE_PARTS), "Whole", "Worst", "Erases"]
    print_table(f"Emulated milliseconds of a wake, {form}, mean of {wakes}", header, table)


def print_wear(name: str, model: hdcast.Model, wakes: int) -> None:
    table, scale = [], sleeping.TEN_YEARS_OF_MINUTES / wakes
    for free in FREE_BLOCKS:
        wear = sleeping.wear("micropython", model, free, wakes)
        assert wear.saved == wakes
        worst = [f"{erases * scale:,.0f}" for erases in (wear.most_erases, wear.estimate)]
        table.append([name, str(free), f"{wear.erases / wakes:.2f}", *worst])
    header = ["Model", "Free blocks", "Erases a wake", "Most worn block", "The store's estimate"]
    print_table(f"Erases in ten years at one wake a minute, from {wakes:,} wakes", header, table)


def print_node(wakes: int) -> None:
    celsius, *_, frost = sleeping.run_node(os.environ["HDCAST_PICO_UF2"], wakes).T
    froze = np.lib.stride_tricks.sliding_window_view(celsius[1:], 24).min(axis=1) < 0
    warned = frost[: len(froze)] >= 0.3
    print(f"identical to the simulator over {wakes} resets")
    print(f"warned at {(warned & froze).sum()} of the {froze.sum()} wakes before a frost,", end=" ")
    print(f"and at {(warned & ~froze).sum()} of the other {(~froze).sum()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["time", "wear", "node"])
    parser.add_argument("--wakes", type=int)
    parser.add_argument("--panel", type=Path, help="the panel's folder, for a day-ahead model")
    parser.add_argument("--form", choices=["native", "viper"], default="native")
    options = parser.parse_args()
    if options.study == "time":
        print_times(cases(options.panel), options.wakes or 42, options.form)
    elif options.study == "wear":
        name, (model, _) = cases(options.panel).popitem()
        print_wear(name, model, options.wakes or 40_000)
    else:
        print_node(options.wakes or 300)


if __name__ == "__main__":
    main()
