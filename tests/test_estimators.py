import joblib
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from hdcast.errors import HdcastError
from hdcast.estimators import HDRegressor, KalmanHDRegressor, RegHDRegressor

ESTIMATORS = [HDRegressor(), RegHDRegressor(), KalmanHDRegressor(), KalmanHDRegressor(form="float")]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)

NOISE = np.random.default_rng(0).normal(0, 0.2, 1508)
PRESSURE = sliding_window_view(101_325 + 3 * np.sin(np.arange(1508) / 2.1) + NOISE, 9)
X, Y = PRESSURE[:1200, :8], PRESSURE[:1200, 8]
LATER_X, LATER_Y = PRESSURE[1200:, :8], PRESSURE[1200:, 8]


@each_estimator
def test_it_passes_the_checks_of_scikit_learn(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@each_estimator
def test_a_grid_search_over_a_pipeline_finds_the_larger_model(estimator):
    pipeline = make_pipeline(StandardScaler(), estimator)
    name = f"{pipeline.steps[-1][0]}__dimensions"
    search = GridSearchCV(pipeline, {name: [1, 128]}, cv=2).fit(X, Y)
    assert search.best_params_ == {name: 128}
    assert search.score(LATER_X, LATER_Y) > 0.85


@each_estimator
def test_partial_fit_learns_from_one_row_at_a_time(estimator):
    model = clone(estimator)
    for row in range(700):
        model.partial_fit(X[row : row + 1], Y[row : row + 1])
    assert model.score(LATER_X, LATER_Y) > 0.85


@each_estimator
def test_partial_fit_follows_a_change(estimator):
    model = clone(estimator).fit(X, Y)
    flipped, later = 2 * 101_325 - Y, 2 * 101_325 - LATER_Y
    before = np.abs(model.predict(LATER_X) - later).mean()
    model.partial_fit(X, flipped)
    assert np.abs(model.predict(LATER_X) - later).mean() < 0.7 * before


def test_models_trained_in_other_processes_come_back_and_carry_on():
    jobs = [joblib.delayed(clone(estimator).fit)(X, Y) for estimator in ESTIMATORS]
    for estimator, remote in zip(ESTIMATORS, joblib.Parallel(n_jobs=2)(jobs), strict=True):
        local = clone(estimator).fit(X, Y)
        for model in local, remote:
            model.partial_fit(LATER_X, LATER_Y)
        np.testing.assert_allclose(remote.predict(X), local.predict(X), rtol=0, atol=1e-3)


def test_a_bad_parameter_is_named_at_fit():
    with pytest.raises(HdcastError, match="clustering"):
        RegHDRegressor(clustering="fuzzy").fit(X, Y)
