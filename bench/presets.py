"""The integer presets' forms side by side: python -m bench.presets --data DIR [--only STUDY ...]"""

from typing import Any

import numpy as np
import pandas as pd

import hdcast
from bench import protocol
from bench.panel import TRAINING_SHARE
from bench.preset_costs import COST_HEADER, COST_UNITS, PRESETS, cost_cells
from bench.reghd import STUDY_SETS, short
from bench.studies import Setup, print_table, run_studies
from hdcast.cost import footprint
from hdcast.training import Settings, train
from trials.samples import predictions, rmse, series_log, table_log

SERIES = ("mitv", "sft", "ecf")
ONE_MODEL = {"RegHD, one model": {"preset": "reghd", "options": {"models": 1}}}


def series(setup: Setup) -> None:
    def error(name: str, settings: dict[str, Any]) -> str:
        values = protocol.load_series(setup.data, name)
        models = (protocol.train_series(values, seed=seed, **settings) for seed in setup.seeds)
        errors = [rmse(protocol.test_errors(model, values, values)) for model in models]
        return f"{np.median(errors):.4f}"

    lines = [
        [label, *(error(name, settings) for name in SERIES)]
        for label, settings in (PRESETS | ONE_MODEL).items()
    ]
    print_table("Frozen on clean data: RMSE", ["Preset", *SERIES], lines)


def panel(setup: Setup) -> None:
    """Each series of DIR/panel, learning through its last 30%."""
    lines = []
    for path in sorted((setup.data / "panel").glob("*.csv.gz")):
        log = pd.read_csv(path, index_col="time", parse_dates=True)
        cut, cells = int(TRAINING_SHARE * len(log)), []
        for settings in PRESETS.values():
            model = hdcast.train(log.iloc[:cut], "y", **settings)
            later = log.iloc[cut - protocol.WINDOW :]
            guesses = [hdcast.predict(model, later)["prediction"], later["y"].ffill().shift()]
            misses = pd.concat(guesses, axis=1).sub(later["y"], axis=0).iloc[protocol.WINDOW :]
            own, last = (misses.dropna() ** 2).mean()
            cells.append(f"{np.sqrt(own / last):.2f}")
        lines.append([path.name.removesuffix(".csv.gz"), *cells])
    print_table("One step ahead: RMSE over the last value's", ["Series", *PRESETS], lines)


def tables(setup: Setup) -> None:
    def error(name: str, settings: dict[str, Any]) -> str:
        log, errors = table_log(*protocol.load_table(setup.data, name)), []
        for seen, unseen in protocol.folds(len(log.target)):
            model = train(log.take(seen), Settings("regress", **settings))
            errors.append(predictions(model, log.take(unseen)) - log.target[unseen])
        return short(rmse(np.concatenate(errors)) ** 2)

    lines = [[label, *(error(name, of) for name in STUDY_SETS)] for label, of in PRESETS.items()]
    print_table("Regression, one seed: MSE", ["Preset", *STUDY_SETS], lines)


def costs(setup: Setup) -> None:
    values = protocol.load_series(setup.data, "mitv")
    log, lines = series_log(values[protocol.split(len(values))[1]]), []
    for label, settings in PRESETS.items():
        model = protocol.train_series(values, **settings)
        lines.append([label, *cost_cells(model, model.rows(log))])
    print_table(f"mitv on the Pico: {COST_UNITS}", ["Preset", *COST_HEADER], lines)


def overhead(setup: Setup) -> None:
    """KalmanHD over RegHD with one model and as many dimensions, as the slides compare them."""
    values, lines = protocol.load_series(setup.data, "mitv")[:4000], []
    for forms in ("published", "stable"), ("compact", "compact"):
        options = {"form": forms[0], "models": 1}, {"form": forms[1]}
        cycles = []
        for preset, own in zip(("reghd", "kalmanhd"), options, strict=True):
            model = protocol.train_series(values, preset=preset, dimensions=512, options=own)
            cycles.append(footprint.cycles(model, "c", model.rows(series_log(values[-800:]))).mean)
        cells = [f"{each:,.0f}" for each in cycles]
        lines.append([forms[0], *cells, f"{cycles[1] / cycles[0] - 1:+.0%}"])
    header = ["Forms", "RegHD", "KalmanHD", "Overhead"]
    print_table("A learning step with 512 dimensions: emulated C cycles", header, lines)


if __name__ == "__main__":
    run_studies(__doc__, [series, panel, tables, costs, overhead])
