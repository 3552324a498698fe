"""The default integer model: series under noise, tables, and quantization."""

import dataclasses
import os
import subprocess
import sys
import tempfile

import numpy as np

from bench import protocol
from bench.protocol import Floats
from bench.studies import Setup, run_studies
from hdcast import training
from hdcast.model import Model
from hdcast.progress import silent
from hdcast.training.dataset import prepare
from hdcast.training.examples import Examples, History
from hdcast.training.levels import drafts, sizing
from hdcast_firmware.kernel.frame import PATIENCE
from trials.samples import predictions, rmse, series_log, table_log

SERIES = ("sft", "ecf", "mitv")
TABLES = ("diabetes", "boston", "airfoil", "wine_white", "wine_red", "ccpp")
BOARD = "pi"  # hundreds of series are meant for a host, and would be cut down to fit a Pico
# VmHWM, because getrusage would count the memory of the parent process too.
_TRAINING = r"""
import pathlib, re, sys, time
from bench import protocol
values, start = protocol.load_series(pathlib.Path(sys.argv[1]), "mitv"), time.perf_counter()
protocol.train_series(values)
peak = re.search(r"VmHWM:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(f"First training on mitv: {time.perf_counter() - start:.1f} s, {int(peak) >> 10} MB at most")
"""


def noisy_scores(clean: Floats, noise: str | None, seed: int) -> list[float]:
    """RMSE and MAE with noisy test inputs, then with clean ones."""
    seen = protocol.noisy(clean, noise, seed)
    tested = [seen, clean]
    if noise and noise.startswith("missing"):  # what `--missing 0` does
        tested = [np.where(values == 0, np.nan, values) for values in tested]
    model = protocol.train_series(tested[0], seed=seed, board=BOARD)
    errors = [protocol.test_errors(model, values, clean) for values in tested]
    return [score for each in errors for score in (rmse(each), np.abs(each).mean())]


def series(setup: Setup) -> None:
    print("| Series | Measure |", " | ".join(noise or "clean" for noise in protocol.NOISES), "|")
    print("|---" * 7 + "|")
    for name in SERIES:
        clean = protocol.load_series(setup.data, name)
        scores = [[noisy_scores(clean, n, seed) for n in protocol.NOISES] for seed in setup.seeds]
        medians = np.median(scores, axis=0).T
        print(f"| {name} | RMSE |", " | ".join(f"{score:.4g}" for score in medians[0]), "|")
        for label, row in zip(
            ("MAE", "RMSE, clean inputs", "MAE, clean inputs"), medians[1:], strict=True
        ):
            print(f"| | {label} |", " | ".join(f"{score:.3f}" for score in row), "|")


def dropouts(setup: Setup) -> None:
    """`--missing 0` also hides the true readings of 0. Here only the lost ones are missing."""
    print("| Series | True zeros | RMSE, lost readings marked |\n|---|---|---|")
    for name in SERIES:
        clean, scores = protocol.load_series(setup.data, name), []
        for seed in setup.seeds:
            ramp = np.indices(clean.shape)[0].astype(float)
            is_lost = protocol.noisy(ramp, protocol.NOISES[-1], seed) < ramp
            seen = np.where(is_lost, np.nan, clean)
            model = protocol.train_series(seen, seed=seed, board=BOARD)
            scores.append(rmse(protocol.test_errors(model, seen, clean)))
        zeros = np.mean(clean[protocol.split(len(clean))[1]] == 0)
        print(f"| {name} | {zeros:.1%} | {np.median(scores):.4f} |")


def tables(setup: Setup) -> None:
    print("| Table | MSE | Dimensions, largest |\n|---|---|---|")
    for name in TABLES:
        rows, targets = protocol.load_table(setup.data, name)
        log = table_log(rows, targets)
        errors, sizes = np.zeros((len(setup.seeds), len(targets))), []
        for seed in setup.seeds:
            for train, test in protocol.folds(len(targets)):
                model = training.train(log.take(train), training.Settings("regress", seed=seed))
                errors[seed, test] = predictions(model, log.take(test)) - targets[test]
                sizes.append(model.notes["dimensions"])
        print(f"| {name} | {np.median((errors**2).mean(1)):.4g} | {max(sizes)} |")


def without_guard(model: Model) -> Model:
    guard = model.program.tables["guard"].copy()
    guard[PATIENCE:] = 0
    program = dataclasses.replace(model.program, tables={**model.program.tables, "guard": guard})
    return dataclasses.replace(model, program=program)


def costs(setup: Setup) -> None:
    """The same recipe on readings that were never rounded, and the model with its guard off."""
    print("| Series | Integer | Floating point | No guard | Learning | Free window |")
    print("|---" * 6 + "|")
    settings = training.Settings(window=protocol.WINDOW, board=BOARD)
    for name in SERIES:
        clean = protocol.load_series(setup.data, name)
        train, test = protocol.split(len(clean))
        draft = drafts.draft(prepare(series_log(clean[train]), settings), settings, silent)
        sizes = sizing.chosen_sizes(draft.fits, draft.model, settings, silent)
        model, (recipe,) = draft.model(sizes), draft.recipes(sizes)
        offsets, steps = np.array([(s.offset, 2.0**-s.shift) for s in model.scales]).T
        exact = ((clean - offsets) / steps).T.ravel()
        age = np.tile(np.arange(1, len(clean) + 1), clean.shape[1])
        history = History(exact, np.ones(len(exact), bool), age)
        before_test = np.flatnonzero((age >= test.start) & (age < test.stop))
        examples = Examples(draft.parts[0].examples.data, history, before_test)
        misses = examples.targets() - examples.predict(recipe)
        errors = [
            protocol.test_errors(model, clean, clean),
            misses.reshape(clean.shape[1], -1).T * steps,
            protocol.test_errors(without_guard(model), clean, clean),
            protocol.test_errors(model, clean, clean, frozen=False),
            protocol.test_errors(
                protocol.train_series(clean, window=None, board=BOARD), clean, clean
            ),
        ]
        print(f"| {name} |", " | ".join(f"{rmse(each):.5f}" for each in errors), "|")


def first_training(setup: Setup) -> None:
    """In a new process with no compiled kernel in the cache."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "XDG_CACHE_HOME": cache, "ZIG_GLOBAL_CACHE_DIR": cache}
        subprocess.run([sys.executable, "-c", _TRAINING, setup.data], env=environment, check=True)


if __name__ == "__main__":
    run_studies(__doc__, [series, dropouts, tables, costs, first_training])
