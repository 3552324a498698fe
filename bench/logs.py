"""CPU time and memory of reading logs: `python -m bench.logs [--rows N ...]`."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from hdcast.logs import Request, read_log, stream_log

SERIES = 1000
FORMS = (
    "ISO stamps",
    "day first, decimal commas",
    "long, 1,000 series",
    "wide, 1,000 series",
    "labelled lines",
    "JSON Lines",
    "Parquet",
)


def write_log(path: str, form: str, readings: int) -> None:
    import numpy as np
    import polars as pl

    values = np.random.default_rng(0).normal(20, 5, readings).round(2)
    steps = np.arange(readings) // (SERIES if "series" in form else 1)
    stamps = np.datetime64("2020-01-13", "ms") + steps * np.timedelta64(60, "s")
    frame = pl.DataFrame({"time": stamps, "value": values})
    if form.startswith("wide"):
        frame = pl.DataFrame(values.reshape(-1, SERIES)).with_columns(time=stamps[::SERIES])
    elif form.startswith("long"):
        frame = frame.with_columns(sensor=np.arange(readings) % SERIES)
    else:
        frame = frame.with_columns(other=values[::-1])
    if form.startswith("labelled"):
        lines = frame.select(pl.format("{} -> value: {} C, other: {}", "time", "value", "other"))
        lines.write_csv(path, include_header=False, quote_style="never")
    elif form.startswith("JSON"):
        frame.write_ndjson(path)
    elif form == "Parquet":
        frame.write_parquet(path)
    elif form.startswith("day"):
        frame.write_csv(path, separator=";", decimal_comma=True, datetime_format="%d/%m/%Y %H:%M")
    else:
        frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


def measure(how: str, path: str, stored_request: str) -> None:
    """Runs in a process of its own, so that the peak memory is this reading's."""
    request = Request(**json.loads(stored_request))
    began = time.process_time()
    for log in [read_log(path, request)] if how == "read" else stream_log(path, request):
        request = log.request
    seconds = time.process_time() - began
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([f"{seconds:.2f} s, {megabytes:.0f} MB", json.dumps(vars(request))]))


def in_child(function: Callable[..., None], *arguments: object, feed: Path | None = None) -> str:
    call = f"from bench.logs import {function.__name__} as f; f(*{arguments!r})"
    if feed is None:
        return subprocess.check_output([sys.executable, "-c", call], text=True)
    with subprocess.Popen(["cat", feed], stdout=subprocess.PIPE) as cat:
        return subprocess.check_output([sys.executable, "-c", call], text=True, stdin=cat.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000])
    sizes = parser.parse_args().rows
    print("| Log | Readings | Whole file | Streamed file | Streamed pipe |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for form in FORMS:
            for readings in sizes:
                in_child(write_log, str(path), form, readings)
                request = json.dumps({"target": ["*" if form.startswith("wide") else "value"]})
                whole, request = json.loads(in_child(measure, "read", str(path), request))
                file, _ = json.loads(in_child(measure, "stream", str(path), request))
                pipe, _ = json.loads(in_child(measure, "stream", "-", request, feed=path))
                print(f"| {form} | {readings:,} | {whole} | {file} | {pipe} |", flush=True)


if __name__ == "__main__":
    main()
