"""The models that the two papers compare themselves with, and the usual alternatives."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from river import linear_model, preprocessing, tree
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hdcast.training.presets.encoders import Floats, ProjectionEncoder
from hdcast.training.presets.kalmanhd import Series
from hdcast.training.presets.learners import CovarianceLearner, MovingVariance
from hdcast.training.presets.options import RegHDOptions
from hdcast.training.presets.reghd import BATCH, RegHD

Predict = Callable[[Floats], Floats]
Fit = Callable[[Sequence[Series], int], Predict]  # from the training series and a seed

RIVER_MODELS: dict[str, Callable[[], Any]] = {
    "Bayesian linear": lambda: linear_model.BayesianLinearRegression(beta=100),
    "scaled linear": lambda: preprocessing.StandardScaler() | linear_model.LinearRegression(),
    "passive-aggressive": lambda: linear_model.PARegressor(C=0.01, eps=0.01),
    "Hoeffding tree": lambda: tree.HoeffdingTreeRegressor(),
}


class BinnedHD(RegressorMixin, BaseEstimator):
    """HD classification as regression: a class hypervector for each equal bin of the target."""

    def __init__(self, dimensions: int, bins: int = 32, passes: int = 10, seed: int = 0) -> None:
        self.dimensions = dimensions
        self.bins = bins
        self.passes = passes
        self.seed = seed

    def fit(self, rows: Floats, targets: Floats) -> Self:
        edges = np.linspace(targets.min(), targets.max(), self.bins + 1)
        used, labels = np.unique(np.digitize(targets, edges[1:-1]), return_inverse=True)
        members = np.eye(len(used), dtype=np.float32)[labels]
        self.values_ = targets @ members / members.sum(axis=0)
        self.encoder_ = ProjectionEncoder(rows.shape[1], self.dimensions, 0.5, self.seed)
        encoded = self.encoder_(rows.astype(np.float32))
        self.classes_ = members.T @ encoded
        for start in list(range(0, len(rows), BATCH)) * self.passes:
            batch = slice(start, start + BATCH)
            chosen = np.eye(len(used), dtype=np.float32)[self._nearest(encoded[batch])]
            self.classes_ += (members[batch] - chosen).T @ encoded[batch]
        return self

    def predict(self, rows: Floats) -> Floats:
        return self.values_[self._nearest(self.encoder_(rows.astype(np.float32)))]

    def _nearest(self, encoded: Floats) -> Any:
        lengths = np.sqrt(np.einsum("kd,kd->k", self.classes_, self.classes_))
        return (encoded @ self.classes_.T / lengths).argmax(axis=1)


def standardised(regressor: Any) -> Any:
    """The regressor on standardised inputs and target."""
    return make_pipeline(
        StandardScaler(), TransformedTargetRegressor(regressor, transformer=StandardScaler())
    )


def pooled(series: Sequence[Series]) -> Series:
    return np.concatenate([pair[0] for pair in series]), np.concatenate(
        [pair[1] for pair in series]
    )


def last_value(series: Sequence[Series], seed: int) -> Predict:
    return lambda windows: windows[:, -1]


def window_mean(series: Sequence[Series], seed: int) -> Predict:
    return lambda windows: windows.mean(axis=1)


def ridge(series: Sequence[Series], seed: int) -> Predict:
    return RidgeCV(alphas=np.logspace(-2, 3, 6)).fit(*pooled(series)).predict


def mlp(series: Sequence[Series], seed: int) -> Predict:
    network = MLPRegressor(
        hidden_layer_sizes=(32,),
        learning_rate_init=0.003,
        early_stopping=True,
        n_iter_no_change=5,
        random_state=seed,
    )
    return standardised(network).fit(*pooled(series)).predict


def boosting(series: Sequence[Series], seed: int) -> Predict:
    trees = HistGradientBoostingRegressor(max_iter=200, early_stopping=True, random_state=seed)
    return trees.fit(*pooled(series)).predict


def kalman_filter(series: Sequence[Series], seed: int) -> Predict:
    """One weight a lag, a new covariance for each series, and the window's variance as noise."""
    learner = CovarianceLearner(series[0][0].shape[1], rate=1)
    for windows, targets in series:
        learner.start_series()
        learner.learn(windows, targets, MovingVariance(0)(windows))
    return lambda windows: windows @ learner.weights


def online_reghd(series: Sequence[Series], seed: int) -> Predict:
    """RegHD as large as KalmanHD, with one model, in one pass over the series in order."""
    windows, targets = pooled(series)
    mean, spread = targets.mean(), targets.std()
    windows = (windows - mean) / spread
    model = RegHD(windows, RegHDOptions(dimensions=500, models=1, rate=0.03), seed)
    model.learn(windows, (targets - mean) / spread)
    return lambda later: model.predict(((later - mean) / spread).astype(np.float32)) * spread + mean


def river_model(name: str) -> Fit:
    def fit(series: Sequence[Series], seed: int) -> Predict:
        model = RIVER_MODELS[name]()
        windows, targets = pooled(series)
        for window, target in zip(windows.tolist(), targets.tolist(), strict=True):
            model.learn_one(dict(enumerate(window)), target)
        return lambda later: np.array(
            [model.predict_one(dict(enumerate(window))) for window in later.tolist()]
        )

    return fit


def best_river_model(series: Sequence[Series]) -> str:
    """The river model that best forecasts the last fifth of the training series from the rest."""
    cut = len(series[0][1]) * 4 // 5
    earlier = [(windows[:cut], targets[:cut]) for windows, targets in series]
    windows, targets = pooled([(windows[cut:], targets[cut:]) for windows, targets in series])
    return min(
        RIVER_MODELS,
        key=lambda name: np.mean((river_model(name)(earlier, 0)(windows) - targets) ** 2),
    )
