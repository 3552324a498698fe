"""The floating-point presets against row-by-row readings of the papers' equations."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import make_friedman1

from hdcast.errors import HdcastError
from hdcast.training.presets.encoders import HadamardEncoder, ProjectionEncoder, bipolar
from hdcast.training.presets.kalmanhd import KalmanHD
from hdcast.training.presets.options import KalmanHDOptions, RegHDOptions
from hdcast.training.presets.reghd import BATCH, RegHD
from trials.matrix_kalmanhd import MatrixKalmanHD


def wavy_windows(seed, rows=300):
    random = np.random.default_rng(seed)
    values = 0.5 + 0.4 * np.sin(np.arange(rows + 20) / 3) + random.normal(0, 0.1, rows + 20)
    return sliding_window_view(values, 20)[:-1], values[20:]


def friedman(rows=900):
    x, y = make_friedman1(rows, 5, noise=0.3, random_state=0)
    return (x - x.mean(axis=0)) / x.std(axis=0), (y - y.mean()) / y.std()


def both_forms_after_three_series(options, seed):
    fast = KalmanHD(20, options, seed)
    matrix = MatrixKalmanHD(fast.encoder, options, np.float64)
    for series, rows in enumerate([300, 40, 150]):
        windows, targets = wavy_windows([seed, series], rows)
        fast.fit([(windows, targets)])
        matrix.start_series()
        for window, query, target in zip(windows, fast.encoder(windows), targets, strict=True):
            matrix.step(window, query.astype(np.float64), target)
    return fast.learner, matrix


@pytest.mark.parametrize("seed, dimensions", [(0, 500), (1, 33), (2, 64), (3, 7), (4, 200)])
def test_row_sums_give_the_same_results_as_the_matrix(seed, dimensions):
    options = KalmanHDOptions(dimensions=dimensions, form="binary", rate=0.01)
    learner, matrix = both_forms_after_three_series(options, seed)
    assert np.array_equal(learner.row_sums, matrix.matrix.sum(axis=1))
    assert len(set(learner.row_sums)) > 1
    np.testing.assert_allclose(learner.weights, matrix.weights, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("rate", [0.01, 1.0])
def test_the_float_form_in_blocks_equals_the_filter_row_by_row(rate):
    options = KalmanHDOptions(dimensions=90, form="float", rate=rate)
    learner, matrix = both_forms_after_three_series(options, 0)
    np.testing.assert_allclose(learner.weights, matrix.weights, rtol=1e-6, atol=1e-9)


def test_the_float_form_survives_a_constant_series():
    model = KalmanHD(20, KalmanHDOptions(form="float", rate=1.0))
    model.fit([(np.full((500, 20), 0.25), np.full(500, 0.25))])
    assert model.predict(np.full((1, 20), 0.25)) == pytest.approx(0.25)


@pytest.mark.parametrize("form", ["stable", "binary", "float"])
def test_the_chosen_rate_beats_the_mean_and_a_rate_that_is_too_low(form):
    series, (windows, targets) = [wavy_windows(seed) for seed in range(3)], wavy_windows(9)

    def error(rate):
        model = KalmanHD(20, KalmanHDOptions(form=form, rate=rate)).fit(series)
        return np.mean((model.predict(windows) - targets) ** 2)

    assert error(None) < 0.5 * min(targets.var(), error(1e-4))


def test_the_stable_form_holds_where_the_published_one_diverges():
    windows, targets = wavy_windows(0, 3000)

    def worst_error(form):
        options = KalmanHDOptions(dimensions=100, form=form, rate=0.1)
        models = [KalmanHD(20, options, seed).fit([(windows, targets)]) for seed in range(5)]
        return max(np.abs(model.predict(windows) - targets).mean() for model in models)

    assert worst_error("stable") < 0.2
    assert worst_error("binary") > 1


def test_the_encoders_follow_their_equations():
    windows, _ = wavy_windows(0)
    projection = ProjectionEncoder(20, 64, 0.5, seed=0)
    angles = windows @ projection.weights
    expected = np.cos(angles + projection.phases) * np.sin(angles)
    np.testing.assert_allclose(projection(windows), expected, atol=1e-5)
    options = KalmanHDOptions(rate=0.01)
    encoder = KalmanHD(20, options).encoder
    plain = MatrixKalmanHD(encoder, options, np.float64)
    assert (encoder(windows) != [plain.encode(window) for window in windows]).mean() < 1e-4
    slides = KalmanHD(20, KalmanHDOptions(encoder="projection")).encoder
    sums = (windows[:, :, None] * slides.weights).sum(axis=1)
    assert np.array_equal(slides(windows), np.sign(sums))


@pytest.mark.parametrize("inputs", [1, 5, 20, 70])
def test_hadamard_blocks_approach_the_gaussian_kernel(inputs):
    rows = np.random.default_rng(0).normal(0, 1, (30, inputs))
    spreads = np.linspace(0.3, 1, inputs) / np.sqrt(inputs)
    encoded = HadamardEncoder(spreads, 8192, takes_signs=False, seed=0)(rows)
    distances = (((rows[:, None] - rows) * spreads) ** 2).sum(axis=2)
    assert np.abs(2 * encoded @ encoded.T / 8192 - np.exp(-distances / 2)).mean() < 0.03


@pytest.mark.parametrize("query", ["integer", "binary"])
def test_a_batch_of_reghd_equals_lms_row_by_row(query):
    x, y = friedman(BATCH)
    model = RegHD(x, RegHDOptions(dimensions=100, models=4, query=query))
    encoded = model.encoder(x)
    confidences = model.clusters.confidences(model.clusters.similarities(encoded))
    expected = np.zeros((4, 100))
    queries = encoded if query == "integer" else bipolar(encoded) / 2
    for row, confidence, target in zip(queries, confidences, y, strict=True):
        error = target - confidence @ expected @ row
        expected += model.options.rate * 4 / 100 * error * np.outer(confidence, row)
    model.learn(x, y)
    np.testing.assert_allclose(model.models, expected, atol=1e-5)


def held_out_error(x, y, **options):
    model = RegHD(x[:600], RegHDOptions(**options)).fit(x[:600], y[:600])
    return np.mean((model.predict(x[600:]) - y[600:]) ** 2), model


def test_eight_models_differ_and_hold_more_than_one():
    x, y = friedman()
    one, _ = held_out_error(x, y, dimensions=16, models=1)
    eight, model = held_out_error(x, y, dimensions=16, models=8)
    assert eight < 0.8 * one
    assert len(np.unique(model.models, axis=0)) == 8


def test_iterating_beats_one_pass_and_stops_by_itself():
    x, y = friedman()
    single, _ = held_out_error(x, y, dimensions=256, passes=1)
    settled, model = held_out_error(x, y, dimensions=256, passes=1000)
    assert settled < 0.5 * single
    assert 3 < model.passes < 1000


@pytest.mark.parametrize("clustering", ["cosine", "hamming", "naive"])
@pytest.mark.parametrize("query", ["integer", "binary"])
@pytest.mark.parametrize("model", ["integer", "binary"])
def test_every_variant_learns(clustering, query, model):
    variant = {"clustering": clustering, "query": query, "model": model}
    error, _ = held_out_error(*friedman(), dimensions=512, passes=10, **variant)
    assert error < 0.3


@pytest.mark.parametrize(
    "values",
    [
        {"models": 0},
        {"models": 2.5},
        {"models": True},
        {"rate": "fast"},
        {"query": "x"},
        {"modles": 2},
    ],
)
def test_a_bad_option_is_named(values):
    with pytest.raises(HdcastError, match=next(iter(values))):
        RegHDOptions.of(values)
