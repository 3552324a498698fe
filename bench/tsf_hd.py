"""The default model on ETTh2, split and scored as TSF-HD's released program does it.

python -m bench.tsf_hd ETTh2.csv
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import hdcast
from bench.protocol import Floats
from bench.studies import print_table

MONTH = 30 * 24
TRAINING_END, TEST_START, TEST_END = 4 * MONTH, 5 * MONTH, 20 * MONTH
# Table 1 of arXiv 2402.01999, by horizon.
PUBLISHED = {
    "TSF-HD, AR-HDC (published)": {3: 0.128, 6: 0.177, 12: 0.172},
    "TSF-HD, Seq2Seq-HDC (published)": {3: 0.142, 6: 0.162, 12: 0.178},
}
HORIZONS = (3, 6, 12)


def origins(horizon: int) -> NDArray[np.int64]:
    """The last row that each forecast has seen. The forecasts do not overlap."""
    return np.arange(TEST_START, TEST_END - horizon, horizon) - 1


def relative_error(forecasts: Floats, values: Floats) -> float:
    """The mean RSE. Both arrays hold the raw columns; `forecasts` is origin by step by column."""
    horizon = forecasts.shape[1]
    truth = values[np.add.outer(origins(horizon), np.arange(1, horizon + 1))]
    misses = ((forecasts - truth) ** 2).mean(axis=(1, 2))
    return float(np.mean(np.sqrt(misses / truth.var(axis=(1, 2)))))


def forecasts_of(column: pd.DataFrame, horizon: int, timed: bool) -> Floats:
    """Origin by step. The model learns as it goes, and skips the month of validation."""
    column = column if timed else column.reset_index(drop=True)
    model = hdcast.train(column.iloc[:TRAINING_END], str(column.columns[0]), horizon=horizon)
    first = TEST_START - 2 * horizon  # TSF-HD's window
    made = hdcast.predict(model, column.iloc[first:TEST_END]).iloc[origins(horizon) - first]
    return made[[f"forecast_{step + 1}" for step in range(horizon)]].to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="ETTh2.csv, from zhouhaoyi/ETDataset")
    log = pd.read_csv(parser.parse_args().file, index_col="date", parse_dates=True)
    values = log.to_numpy()
    errors = dict(PUBLISHED)
    errors["Last value"] = {
        horizon: relative_error(np.repeat(values[origins(horizon), None], horizon, 1), values)
        for horizon in HORIZONS
    }
    for label, timed in ("hdcast, readings alone", False), ("hdcast, with time stamps", True):
        errors[label] = {}
        for horizon in HORIZONS:
            forecasts = np.dstack([forecasts_of(log[[name]], horizon, timed) for name in log])
            errors[label][horizon] = relative_error(forecasts, values)
    lines = [[label, *(f"{of[steps]:.3f}" for steps in HORIZONS)] for label, of in errors.items()]
    print_table("ETTh2: RSE", ["Steps ahead", *map(str, HORIZONS)], lines)


if __name__ == "__main__":
    main()
