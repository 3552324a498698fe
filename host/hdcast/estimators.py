"""Scikit-learn regressors: the default integer model, and RegHD and KalmanHD in floating point."""

import numbers
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from hdcast import training
from hdcast.logs import Log, Request
from hdcast.run.simulator import Simulator
from hdcast.training.dataset import LEAST_READINGS
from hdcast.training.presets.encoders import Floats
from hdcast.training.presets.kalmanhd import KalmanHD
from hdcast.training.presets.options import KalmanHDOptions, RegHDOptions
from hdcast.training.presets.reghd import RegHD
from hdcast_firmware.kernel.frame import PREDICTION

RandomState = int | np.random.RandomState | None

SETTLED_ROWS = 500  # scales and encoders found from fewer rows are found again as more arrive


class _OnlineRegressor(RegressorMixin, BaseEstimator, ABC):
    """Checks input and gives `partial_fit` a sound start, also from one row at a time."""

    random_state: RandomState
    _early: tuple[Floats, Floats] | None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train from scratch."""
        self._start(*self._checked(X, y, reset=True))
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from more rows, in their order.

        Until a fit has seen SETTLED_ROWS, the rows are kept, and the model is trained afresh
        each time that their number has doubled.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        rows, targets = self._checked(X, y, reset=False)
        if self._early is not None:
            early_rows, early_targets = self._early
            self._early = np.vstack([early_rows, rows]), np.concatenate([early_targets, targets])
            if len(self._early[1]) >= 2 * self._fitted_rows:
                self._start(*self._early)
                return self
        self._learn(rows, targets)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict each row, learning nothing."""
        check_is_fitted(self)
        return self._predict(validate_data(self, X, reset=False, **self._validation()))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted_rows")

    def _options(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params().items() if name != "random_state"}

    def _validation(self) -> dict[str, Any]:
        gaps = self.__sklearn_tags__().input_tags.allow_nan
        return {"dtype": np.float64, "ensure_all_finite": "allow-nan" if gaps else True}

    def _checked(self, X: ArrayLike, y: ArrayLike, reset: bool) -> tuple[Floats, Floats]:
        rows, targets = validate_data(self, X, y, reset=reset, y_numeric=True, **self._validation())
        return rows, targets.astype(np.float64)

    def _start(self, rows: Floats, targets: Floats) -> None:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(1 << 30)
        self._train(rows, targets, int(seed))
        self._fitted_rows = len(rows)
        self._early = None
        if len(rows) < SETTLED_ROWS:
            self._early = rows.copy(), targets.copy()

    @abstractmethod
    def _train(self, rows: Floats, targets: Floats, seed: int) -> None: ...

    @abstractmethod
    def _learn(self, rows: Floats, targets: Floats) -> None: ...

    @abstractmethod
    def _predict(self, rows: Floats) -> Floats: ...


class HDRegressor(_OnlineRegressor):
    """The default integer model. `model_` predicts the same on a board, and can be exported.

    The parameters are those of `hdcast train`. Missing inputs are NaN.
    """

    def __init__(
        self,
        *,
        dimensions: int | None = None,
        max_cycles: int | None = None,
        max_ram: int | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.dimensions = dimensions
        self.max_cycles = max_cycles
        self.max_ram = max_ram
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _train(self, rows: Floats, targets: Floats, seed: int) -> None:
        settings = training.Settings(task="regress", seed=seed, **self._options())
        # A stream's first few rows are repeated up to what the trainer needs.
        chosen = np.resize(np.arange(len(rows)), max(len(rows), LEAST_READINGS))
        self.model_ = training.train(self._log(rows[chosen], targets[chosen]), settings)

    def _learn(self, rows: Floats, targets: Floats) -> None:
        simulator = Simulator(self.model_)
        simulator.run(self.model_.rows(self._log(rows, targets)))
        self.model_ = self.model_.with_state(simulator.words)

    def _predict(self, rows: Floats) -> Floats:
        log = self._log(rows, np.full(len(rows), np.nan))
        outputs = Simulator(self.model_).run(self.model_.rows(log, frozen=True))
        return self.model_.from_fixed(outputs[:, PREDICTION])

    def _log(self, rows: Floats, targets: Floats) -> Log:
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(rows.shape[1])])
        return Log(
            target=np.asarray(targets, np.float64),
            inputs=dict(zip(names, rows.T, strict=True)),
            time=None,
            series=np.zeros(len(rows), np.int32),
            series_names=(),
            row=np.arange(len(rows)),
            target_name="y",
            request=Request(target=("y",), timed=False),
        )


class _PresetRegressor(_OnlineRegressor):
    """Scales each input and the target as its preset expects."""

    model_: RegHD | KalmanHD

    def _fit_scales(self, scaler: type, rows: Floats, targets: Floats) -> tuple[Floats, Floats]:
        self._input_scale, self._target_scale = scaler().fit(rows), scaler().fit(targets[:, None])
        return self._scaled(rows, targets)

    def _scaled(self, rows: Floats, targets: Floats) -> tuple[Floats, Floats]:
        scaled_targets = self._target_scale.transform(targets[:, None])[:, 0]
        return self._input_scale.transform(rows), scaled_targets

    def _learn(self, rows: Floats, targets: Floats) -> None:
        self.model_.learn(*self._scaled(rows, targets))

    def _predict(self, rows: Floats) -> Floats:
        scaled = self.model_.predict(self._input_scale.transform(rows))
        return self._target_scale.inverse_transform(scaled[:, None])[:, 0]


class RegHDRegressor(_PresetRegressor):
    """RegHD as published, in floating point. For the parameters, see docs/reghd.md."""

    def __init__(
        self,
        *,
        dimensions: int = RegHDOptions.dimensions,
        models: int = RegHDOptions.models,
        clustering: str = RegHDOptions.clustering,
        query: str = RegHDOptions.query,
        model: str = RegHDOptions.model,
        rate: float = RegHDOptions.rate,
        bandwidth: float = RegHDOptions.bandwidth,
        temperature: float = RegHDOptions.temperature,
        passes: int = RegHDOptions.passes,
        tolerance: float = RegHDOptions.tolerance,
        random_state: RandomState = 0,
    ) -> None:
        self.dimensions = dimensions
        self.models = models
        self.clustering = clustering
        self.query = query
        self.model = model
        self.rate = rate
        self.bandwidth = bandwidth
        self.temperature = temperature
        self.passes = passes
        self.tolerance = tolerance
        self.random_state = random_state

    def _train(self, rows: Floats, targets: Floats, seed: int) -> None:
        options = RegHDOptions(**self._options())
        rows, targets = self._fit_scales(StandardScaler, rows, targets)
        self.model_ = RegHD(rows, options, seed).fit(rows, targets)


class KalmanHDRegressor(_PresetRegressor):
    """KalmanHD in floating point, for rows that are windows of one series in time order.

    The parameters are the published forms' options; see docs/kalmanhd.md.
    """

    def __init__(
        self,
        *,
        dimensions: int = KalmanHDOptions.dimensions,
        form: str = KalmanHDOptions.form,
        encoder: str = KalmanHDOptions.encoder,
        rate: float | None = KalmanHDOptions.rate,
        memory: float = KalmanHDOptions.memory,
        random_state: RandomState = 0,
    ) -> None:
        self.dimensions = dimensions
        self.form = form
        self.encoder = encoder
        self.rate = rate
        self.memory = memory
        self.random_state = random_state

    def _train(self, rows: Floats, targets: Floats, seed: int) -> None:
        options = KalmanHDOptions(**self._options())
        series = self._fit_scales(MinMaxScaler, rows, targets)
        self.model_ = KalmanHD(rows.shape[1], options, seed).fit([series])
