"""Fuzz our parsers under a memory cap: `python tests/fuzz.py [PARSER ...] --seconds N`.

The cases are those of the quick tests. Each has a seed, so `--seed N --cases 1` repeats a fault.
"""

import argparse
import faulthandler
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import device_fuzz
import device_models
import format_fuzz

PARSERS = ("uf2", "model", "state", "protocol")
SPARE_MEGABYTES = 1024  # above what the process holds once its models are trained
HANG_SECONDS = 60


def make_case(parser: str, folder: str) -> Callable[[random.Random], object]:
    if parser == "uf2":
        return format_fuzz.fuzz_uf2
    models = [device_models.plain_model(), device_models.rooms_model(), device_models.table_model()]
    if parser == "model":
        models += format_fuzz.preset_models()
        return lambda rng: format_fuzz.fuzz_model_file(rng.choice(models), rng)
    if parser == "state":
        return lambda rng: device_fuzz.fuzz_saved_state(rng.choice(models), rng, folder)
    return lambda rng: device_fuzz.fuzz_protocol(rng.choice(models), rng)


def run_cases(parser: str, folder: str, seeds: range, seconds: float, done: Any) -> None:
    faulthandler.enable()
    case = make_case(parser, folder)
    data_pages = int(Path("/proc/self/statm").read_text().split()[5])
    cap = data_pages * resource.getpagesize() + (SPARE_MEGABYTES << 20)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    end = time.monotonic() + seconds
    for seed in seeds:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        case(random.Random(seed))
        done.value += 1
        if time.monotonic() > end:
            break


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("parsers", nargs="*", metavar="PARSER", help=", ".join(PARSERS))
    options.add_argument("--seconds", type=float, default=600, help="for each parser")
    options.add_argument("--seed", type=int, default=0, help="of the first case")
    options.add_argument("--cases", type=int, default=10**9, help="at most")
    chosen = options.parse_args()
    if unknown := set(chosen.parsers) - set(PARSERS):
        options.error(f"there is no parser {unknown.pop()}")
    seeds = range(chosen.seed, chosen.seed + chosen.cases)
    context, faults = multiprocessing.get_context("spawn"), 0
    print("| Parser | Cases passed | Result |\n|---|--:|---|", flush=True)
    for parser in chosen.parsers or PARSERS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = folder  # keep these kernels out of the user's cache
            done = context.RawValue("q", 0)
            # A process of its own, so that a crash or a hang is reported with its seed.
            worker = context.Process(
                target=run_cases, args=(parser, folder, seeds, chosen.seconds, done)
            )
            worker.start()
            worker.join()
        faults += worker.exitcode != 0
        fault = f"FAULT at seed {chosen.seed + done.value}, exit status {worker.exitcode}"
        print(
            f"| {parser} | {done.value:,} | {fault if worker.exitcode else 'no fault'} |",
            flush=True,
        )
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
