"""Small logs, and presets trained on them."""

from functools import partial

import numpy as np

from hdcast.training import Settings, train
from trials.samples import series_log, table_log


def waves(steps=400, series=1, seed=0):
    """Pressures with a cycle of about nine steps, for which the last value is a poor forecast."""
    random = np.random.default_rng(seed)
    angles = np.arange(steps)[:, None] / 1.4 + np.arange(series)
    return 101_325 + 3 * np.sin(angles) + random.normal(0, 0.2, (steps, series))


def table(count=400, seed=0):
    random = np.random.default_rng(seed)
    rows = random.uniform(-1, 1, (count, 3))
    targets = 0.001 * (rows[:, 0] + np.sin(2 * rows[:, 1]) + random.normal(0, 0.05, count))
    return rows * (1, 1e4, 1e-3), targets


def forecaster(preset, dimensions, window=5, series=1, horizon=1, **options):
    settings = Settings(
        horizon=horizon, preset=preset, dimensions=dimensions, window=window, options=options
    )
    return train(series_log(waves(series=series)), settings)


def regressor(preset, dimensions=None, **options):
    settings = Settings(task="regress", preset=preset, dimensions=dimensions, options=options)
    return train(table_log(*table()), settings)


CASES = {
    "reghd-one-model": partial(regressor, "reghd", 33, models=1, form="published"),
    "reghd-cosine": partial(forecaster, "reghd", 40, series=3, models=3, form="published"),
    "reghd-binary-query": partial(
        forecaster, "reghd", 32, models=2, clustering="hamming", query="binary"
    ),
    "reghd-binary-model": partial(
        regressor, "reghd", 45, models=2, clustering="naive", model="binary"
    ),
    "reghd-all-binary": partial(
        regressor, "reghd", 70, models=3, clustering="hamming", query="binary", model="binary"
    ),
    "kalmanhd-stable": partial(forecaster, "kalmanhd", 70, series=3, form="stable"),
    "kalmanhd-plain": partial(forecaster, "kalmanhd", 33, encoder="projection"),
    "reghd-compact": partial(forecaster, "reghd", 64, series=3, models=3),
    "kalmanhd-compact": partial(forecaster, "kalmanhd", 64, window=35, horizon=8),
    "kalmanhd-published": partial(regressor, "kalmanhd", 33, form="binary", rate=0.001),
}
