"""KalmanHD under noise: python -m bench.kalmanhd --data DIR [--only STUDY ...] [--plots DIR]"""

import time
import timeit
from collections.abc import Sequence
from typing import Any

import numpy as np

from bench import paper_baselines as baselines
from bench import protocol
from bench.paper_baselines import Fit, Predict
from bench.preset_costs import PRESETS
from bench.studies import Setup, print_table, run_studies
from hdcast.run.simulator import Simulator
from hdcast.training.presets.encoders import Floats, WindowEncoder
from hdcast.training.presets.kalmanhd import KalmanHD, Series
from hdcast.training.presets.options import KalmanHDOptions
from trials.matrix_kalmanhd import MatrixKalmanHD
from trials.samples import rmse, series_log

# The rate that the authors give for each set.
PUBLISHED_RATES = {"sft": 1e-3, "ecf": 1e-3, "mitv": 1e-5, "gt_small": 1e-3, "eld_weekly": 1e-4}
NOISES = {noise.replace(":", " ") if noise else "clean": noise for noise in protocol.NOISES}
TIMED_STEPS = 2000
PLOTTED = ("KalmanHD", "KalmanHD as published", "RegHD", "Kalman filter", "Ridge", "Boosting")


class RememberingEncoder(WindowEncoder):
    """Lets the forms of KalmanHD share the work of encoding."""

    def __init__(self, seed: int) -> None:
        super().__init__(protocol.WINDOW, KalmanHDOptions.dimensions, seed)
        self._seen: dict[bytes, Any] = {}

    def __call__(self, rows: Floats) -> Any:
        key = rows.tobytes()
        if key not in self._seen:
            self._seen[key] = super().__call__(rows).astype(np.int8)
        return self._seen[key].astype(np.float32)


def kalmanhd(encoder: WindowEncoder, **options: Any) -> Fit:
    def fit(series: Sequence[Series], seed: int) -> Predict:
        model = KalmanHD(protocol.WINDOW, KalmanHDOptions(**options), seed)
        model.encoder = encoder
        return model.fit(series).predict

    return fit


def contenders(name: str, river: str, seed: int) -> dict[str, Fit]:
    encoder = RememberingEncoder(seed)
    return {
        "KalmanHD": kalmanhd(encoder),
        "KalmanHD as published": kalmanhd(encoder, form="binary", rate=PUBLISHED_RATES[name]),
        "KalmanHD, float form": kalmanhd(encoder, form="float"),
        "RegHD": baselines.online_reghd,
        "Kalman filter": baselines.kalman_filter,
        "Last value": baselines.last_value,
        "Window mean": baselines.window_mean,
        "Ridge": baselines.ridge,
        "MLP": baselines.mlp,
        "Boosting": baselines.boosting,
        f"river: {river}": baselines.river_model(river),
    }


def windows_of(values: Floats, rows: slice) -> list[Series]:
    """For each series, the windows whose following readings lie in `rows`."""
    first = max(rows.start - protocol.WINDOW, 0)
    spans = np.lib.stride_tricks.sliding_window_view(
        np.ascontiguousarray(values[first : rows.stop].T), protocol.WINDOW + 1, axis=1
    )
    return [(span[:, :-1], span[:, -1]) for span in spans]


def rmse_and_mae(errors: Floats) -> tuple[float, float]:
    return float(np.sqrt(np.mean(errors**2))), float(np.abs(errors).mean())


def noise_scores(setup: Setup, name: str) -> dict[str, Floats]:
    """For each model: seed, noise, noisy or clean test inputs, RMSE or MAE."""
    clean = protocol.load_series(setup.data, name)
    train, test = protocol.split(len(clean))
    river = baselines.best_river_model(windows_of(clean, train))
    clean_inputs, labels = baselines.pooled(windows_of(clean, test))
    results: dict[str, Floats] = {}
    for seed in setup.seeds:
        for column, noise in enumerate(NOISES.values()):
            noisy = protocol.noisy(clean, noise, seed)
            noisy_inputs, _ = baselines.pooled(windows_of(noisy, test))
            for label, fit in contenders(name, river, seed).items():
                with np.errstate(over="ignore", invalid="ignore"):  # the published form diverges
                    predict = fit(windows_of(noisy, train), seed)
                    inputs = [noisy_inputs, clean_inputs] if noise else [clean_inputs]
                    both = [rmse_and_mae(predict(windows) - labels) for windows in inputs]
                scores = results.setdefault(label, np.zeros((len(setup.seeds), len(NOISES), 2, 2)))
                scores[seed, column] = np.nan_to_num(both, nan=np.inf, posinf=np.inf)
    return results


def short(error: float) -> str:
    return f"{error:.3f}".removeprefix("0") if error < 10 else ">10"


def cell(scores: Sequence[float]) -> str:
    return " / ".join(map(short, scores))


def noise(setup: Setup) -> None:
    panels, extremes = {}, {}
    for name in PUBLISHED_RATES:
        results = noise_scores(setup, name)
        medians = {label: np.median(scores, axis=0) for label, scores in results.items()}
        for inputs, (title, skipped) in enumerate([("noisy", 0), ("clean", 1)]):
            rows = [[label, *map(cell, of[skipped:, inputs])] for label, of in medians.items()]
            header = ["Model", *list(NOISES)[skipped:]]
            print_table(f"{name}, {title} test inputs: RMSE / MAE", header, rows)
        panels[name] = {
            label: np.minimum(medians[label][:, 0, 0], 0.6).tolist() for label in PLOTTED
        }
        extremes[name] = {label: results[label][:, 0, 0, 0] for label in PLOTTED[:2]}
    rows = [
        [
            label,
            *(f"{short(of[label].min())} to {short(of[label].max())}" for of in extremes.values()),
        ]
        for label in PLOTTED[:2]
    ]
    print_table("Best and worst seed on clean data: RMSE", ["Model", *extremes], rows)
    setup.plot("kalmanhd-noise", list(NOISES), ("", "RMSE, cut at 0.6"), panels, bars=True)


def integer_scores(
    setup: Setup, settings: dict[str, Any], name: str, noise: str | None
) -> list[str]:
    """With noisy test inputs, then with clean ones."""
    clean, scores = protocol.load_series(setup.data, name), []
    for seed in setup.seeds:
        noisy = protocol.noisy(clean, noise, seed)
        model = protocol.train_series(noisy, seed=seed, **settings)
        tested = [noisy, clean] if noise else [clean]
        scores.append([rmse_and_mae(protocol.test_errors(model, seen, clean)) for seen in tested])
    return list(map(cell, np.median(scores, axis=0)))


def integer(setup: Setup) -> None:
    """The presets as `hdcast train` makes them, with the guard and the fall back."""
    for label, settings in PRESETS.items():
        lines = []
        for name in PUBLISHED_RATES:
            scores = [integer_scores(setup, settings, name, noise) for noise in NOISES.values()]
            lines += [[name, "noisy", *(both[0] for both in scores)]]
            lines += [["", "clean", *(both[-1] for both in scores)]]
        print_table(f"Integer {label}: RMSE / MAE", ["Set", "Test inputs", *NOISES], lines)


def encoders(setup: Setup) -> None:
    """The stable form in floating point, with each encoder, on clean data."""

    def error(name: str, encoder: str) -> str:
        clean = protocol.load_series(setup.data, name)
        train, test = (windows_of(clean, rows) for rows in protocol.split(len(clean)))
        windows, labels = baselines.pooled(test)
        options = KalmanHDOptions(encoder=encoder)
        models = (KalmanHD(protocol.WINDOW, options, seed).fit(train) for seed in setup.seeds)
        return short(float(np.median([rmse(model.predict(windows) - labels) for model in models])))

    lines = [
        [encoder, *(error(name, encoder) for name in PUBLISHED_RATES)]
        for encoder in ("sinusoids", "projection")
    ]
    print_table("Encoders: RMSE", ["Encoder", *PUBLISHED_RATES], lines)


def speed(setup: Setup) -> None:
    """Each form encodes, forecasts and learns the same windows, at the published rate."""
    clean = protocol.load_series(setup.data, "mitv")[: TIMED_STEPS + protocol.WINDOW]
    [(windows, targets)] = windows_of(clean, slice(0, len(clean)))
    options = KalmanHDOptions(form="binary", rate=PUBLISHED_RATES["mitv"])
    model = protocol.train_series(
        clean, preset="kalmanhd", options={"form": "binary", "rate": options.rate}
    )
    rows = model.rows(series_log(clean[protocol.WINDOW :]))

    def with_matrix() -> None:
        matrix = MatrixKalmanHD(WindowEncoder(protocol.WINDOW, options.dimensions, 0), options)
        for window, target in zip(windows, targets.tolist(), strict=True):
            matrix.step(window, matrix.encode(window), target)

    def call_by_call() -> None:
        step = Simulator(model).step_fixed
        for reading in rows[:, -1].tolist():
            step(reading)

    forms = {
        "NumPy with the d by d matrix": with_matrix,
        "NumPy with row sums": lambda: KalmanHD(protocol.WINDOW, options).learn(windows, targets),
        "Integer kernel, one call a step": call_by_call,
        "Integer kernel, on an array": lambda: Simulator(model).run(rows),
    }
    times = [
        min(timeit.repeat(form, timer=time.process_time, number=1, repeat=5)) / TIMED_STEPS
        for form in forms.values()
    ]
    lines = [
        [label, f"{seconds * 1e6:.1f}", f"{times[0] / seconds:.1f}"]
        for label, seconds in zip(forms, times, strict=True)
    ]
    print_table("A learning step on the host", ["Form", "µs", "Times as fast"], lines)


if __name__ == "__main__":
    run_studies(__doc__, [noise, integer, encoders, speed])
