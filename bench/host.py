"""Speed and memory on the host: python -m bench.host [--data DIR] [--rows N ...] [--series N ...]

Commands run as fresh processes, start-up included. Times are of CPU, summed over threads and
compilers, so that other work on the machine does not count.
"""

import argparse
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

HDCAST = [sys.executable, "-m", "hdcast"]
API_JOB = """
import sys, hdcast, polars
frame = polars.read_csv(sys.argv[1], try_parse_dates=True)
"""
API_CALLS = {
    "train": "hdcast.train(frame, 'value', board=sys.argv[3], horizon=int(sys.argv[4]))",
    "predict": "hdcast.predict(sys.argv[2], frame)",
    "evaluate": "hdcast.evaluate(sys.argv[2], frame, start='70%')",
}
PARTS = ("start-up", "scaling", "peers")
LAGS = 20
FEWEST_READINGS = 10  # of each series; one apiece leaves nothing to train on


def write_log(path: Path, rows: int, series: int) -> None:
    """Long form: a daily cycle, a slow one and noise, every ten minutes."""
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    step, sensor = np.divmod(np.arange(rows), series)
    cycles = 5 * np.sin(step * np.pi / 72 + sensor) + 3 * np.sin(step / 1000)
    columns = {
        "time": (step * 600_000).astype("datetime64[ms]"),
        "value": (20 + cycles + random.normal(0, 0.3, rows)).round(2),
    }
    frame = pl.DataFrame(columns)
    if series > 1:
        frame = frame.with_columns(sensor="s" + pl.Series(sensor).cast(pl.String))
    frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


def make_log(folder: Path, rows: int, series: int) -> Path:
    # In a process of its own: a child's peak memory is never reported below its parent's.
    path = folder / f"{rows}x{series}.csv"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(write_log, path, rows, series).result()
    return path


def measure(command: Sequence[object]) -> tuple[float, float]:
    """CPU seconds and peak megabytes of a command."""
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            errors.seek(0)
            raise RuntimeError(errors.read().decode().strip().splitlines()[-1])
    seconds = usage.ru_utime + usage.ru_stime
    return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def print_row(cells: Sequence[str], header: bool = False) -> None:
    print("| " + " | ".join(cells) + " |" + ("\n" + "|---" * len(cells) + "|") * header, flush=True)


def start_up(folder: Path) -> None:
    model = folder / "small.hdc"
    measure([*HDCAST, "train", make_log(folder, 2000, 1), "--target", "value", "-o", model])
    predict = [*HDCAST, "predict", model, make_log(folder, 100, 1)]
    print_row(["Start-up, best of 5", "Seconds"], header=True)
    for name, command in (("`hdcast --help`", [*HDCAST, "-h"]), ("`predict`, 100 rows", predict)):
        print_row([name, f"{min(measure(command)[0] for _ in range(5)):.2f}"])


def jobs(folder: Path, log: Path, series: int, horizon: int) -> dict[str, list[object]]:
    model = log.with_suffix(".hdc")
    # A thousand histories need more RAM than a Pico has, even an emulated one.
    board = "pico" if series == 1 else "pi"
    on_board = ["--board", board]
    train = [*HDCAST, "train", log, "--target", "value", "--horizon", horizon]
    evaluate = [*HDCAST, "eval", model, log, "--from", "70%"]
    found: dict[str, list[object]] = {
        "`train`": [*train, "-o", model, *on_board],
        "`predict`": [*HDCAST, "predict", model, log],
        "`eval`": [*evaluate],
        "`eval --report`": [*evaluate, "--report", folder / "report.html", *on_board],
        "`check`": [*HDCAST, "check", model, log, "--on", "emu:c" if series == 1 else "sim"],
        "`info`": [*HDCAST, "info", model, *on_board],
        "`export`": [*HDCAST, "export", model, "-o", log.with_suffix(""), *on_board],
    }
    for name, call in API_CALLS.items():
        arguments = [log, model, board, horizon]
        found[f"`hdcast.{name}`"] = [sys.executable, "-c", API_JOB + call, *arguments]
    return found


def scaling(
    folder: Path, row_counts: Sequence[int], series_counts: Sequence[int], horizons: Sequence[int]
) -> None:
    refusals: dict[str, None] = {}
    for series, horizon in itertools.product(series_counts, horizons):
        title = f"{series:,} series, horizon {horizon:,}"
        sizes = [max(rows, FEWEST_READINGS * series) for rows in row_counts]
        columns = [jobs(folder, make_log(folder, rows, series), series, horizon) for rows in sizes]
        print()
        print_row([title, *(f"{rows:,} rows" for rows in sizes)], header=True)
        for name in columns[0]:
            cells = [name]
            for column in columns:
                try:
                    cells.append("{:.1f} s, {:,.0f} MB".format(*measure(column[name])))
                except RuntimeError as error:
                    cells.append("failed")
                    refusals[f"{name}, {title}: {error}"] = None
            print_row(cells)
    print("".join(f"\n- {refusal}" for refusal in refusals))


def against_peers(folder: Path, data: Path | None) -> None:
    import numpy as np
    import polars as pl
    from river.linear_model import LinearRegression
    from sklearn.neural_network import MLPRegressor

    import hdcast
    from hdcast.logs import Request, read_log
    from hdcast.run.simulator import Simulator

    if data:
        name, readings = "mitv", pl.read_csv(data / "series" / "mitv.csv.gz").to_series()
    else:
        name, readings = "synthetic", pl.read_csv(make_log(folder, 48_204, 1))["value"]
    values = readings.to_numpy().astype(float)
    values = (values - values.min()) / np.ptp(values)
    windows = np.lib.stride_tricks.sliding_window_view(values, LAGS + 1)
    split = int(0.7 * len(values))
    taught, later = windows[: split - LAGS], windows[split - LAGS :]

    model = hdcast.train(values[:split])
    ours = best_time(lambda: hdcast.train(values[:split]))
    network = MLPRegressor(hidden_layer_sizes=(32,), random_state=0)
    mlp = best_time(lambda: network.fit(taught[:, :-1], taught[:, -1]))

    rows = np.tile(model.rows(read_log(values, Request(**model.reading))), (20, 1))
    with Simulator(model) as simulator:
        steps = len(rows) / best_time(lambda: simulator.run(rows))

    pairs: list[tuple[dict[Hashable, float], float]]
    pairs = [(dict(enumerate(window[:-1])), window[-1]) for window in later.tolist()]
    forecaster, peer = hdcast.Forecaster(model), LinearRegression()

    def step_ours() -> None:
        for _, y in pairs:
            forecaster.learn_one(y)
            forecaster.forecast(1)

    def step_peer() -> None:
        for x, y in pairs:
            peer.predict_one(x)
            peer.learn_one(x, y)

    one, river = (1e6 * best_time(step) / len(pairs) for step in (step_ours, step_peer))
    print_row([f"In one process, {name} data, best of 3", "hdcast", "Peer"], header=True)
    print_row(["Simulator, learning on arrays", f"{steps / 1e6:.2f} million steps/s", ""])
    print_row(
        [
            "`learn_one` and its forecast",
            f"{one:.2f} µs",
            f"{river:.2f} µs (river's linear regression, {LAGS} lags ready-made)",
        ]
    )
    print_row(
        [f"Training on {split:,} rows", f"{ours:.2f} s", f"{mlp:.2f} s (scikit-learn MLP 20-32-1)"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with series/mitv.csv.gz")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000, 5_000_000])
    parser.add_argument("--series", type=int, nargs="+", default=[1, 1000])
    parser.add_argument("--horizons", type=int, nargs="+", default=[1])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if "start-up" in arguments.only:
            start_up(Path(name))
        if "scaling" in arguments.only:
            scaling(Path(name), arguments.rows, arguments.series, arguments.horizons)
        if "peers" in arguments.only:
            against_peers(Path(name), arguments.data)


if __name__ == "__main__":
    main()
