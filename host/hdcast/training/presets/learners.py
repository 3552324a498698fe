"""Learners in floating point. Each takes a block of rows and learns from them one by one."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.signal import lfilter

from hdcast.training.presets.encoders import Floats

FIRST_COVARIANCE = 0.1
LEAST_VARIANCE = 0.001  # the binary form does not learn from a flatter window
TOLERATED_ERROR = 0.1  # nor from a smaller error, while its forecast lies in [0, 1]
_KALMAN_BLOCK = 64
_VARIANCE_FLOOR = 1e-6  # keeps a constant window from dividing by zero


def errors_in_turn(first_errors: Floats, influence: Floats) -> Floats:
    """The errors that a linear learner meets as it updates after each row.

    `first_errors` are those before any update, and row j's update moves row i's forecast by
    influence[i, j] times its error. That makes the loop one triangular system.
    """
    return solve_triangular(
        influence, first_errors, lower=True, unit_diagonal=True, check_finite=False
    )


def moving_mean(values: Floats, memory: float, start: float) -> Floats:
    return lfilter([1 - memory], [1, -memory], values, zi=[memory * start])[0]


class MovingVariance:
    """KalmanHD's estimate of the noise: a moving mean of the variance of each window."""

    def __init__(self, memory: float) -> None:
        self.memory = memory
        self.value = 0.0

    def __call__(self, windows: Floats) -> Floats:
        spread = windows.var(axis=1, ddof=min(1, windows.shape[1] - 1))
        moving = moving_mean(spread, self.memory, self.value)
        self.value = moving[-1]
        return moving


class CovarianceLearner:
    """A Kalman filter with a full covariance P: m = Ph, g = m / (h·m + σ²), P -= g·mᵀ."""

    def __init__(self, dimensions: int, rate: float) -> None:
        self.weights = np.zeros(dimensions)
        self.rate = rate
        self.start_series()

    def start_series(self) -> None:
        self.covariance: Floats | None = None  # stands for FIRST_COVARIANCE·I
        self._pending = np.zeros((0, len(self.weights)))

    def learn(self, queries: Floats, targets: Floats, variances: Floats) -> None:
        for start in range(0, len(queries), _KALMAN_BLOCK):
            rows = slice(start, start + _KALMAN_BLOCK)
            block = queries[rows].astype(np.float64)
            spread = self._times_covariance(block)
            noise = np.diag(np.maximum(variances[rows], _VARIANCE_FLOOR))
            # Row i of the Cholesky factor holds what the rows before it did to P.
            root = cholesky(spread @ block.T + noise, lower=True, check_finite=False)
            self._pending = solve_triangular(root, spread, lower=True, check_finite=False)
            steps = self.rate / root.diagonal()
            errors = errors_in_turn(targets[rows] - block @ self.weights, root * steps)
            self.weights += (errors * steps) @ self._pending

    def _times_covariance(self, block: Floats) -> Floats:
        """P is brought up to date only when it is needed, which a short series never does."""
        if not len(self._pending):
            return FIRST_COVARIANCE * block
        if self.covariance is None:
            self.covariance = FIRST_COVARIANCE * np.eye(len(self.weights))
        self.covariance -= self._pending.T @ self._pending
        return block @ self.covariance


class RowSumLearner:
    """KalmanHD's binary form, which reads its d by d matrix only through the d row sums.

    As published it can diverge: its divisor passes through zero, and a weight whose row sum is
    negative moves the wrong way. `stable` keeps the divisor positive, leaves those weights alone
    and lets no update remove more than the whole error.
    """

    def __init__(self, dimensions: int, rate: float, stable: bool) -> None:
        self.weights = np.zeros(dimensions)
        self.row_sums = np.full(dimensions, float(dimensions))  # whole numbers
        self.rate = rate
        self.stable = stable

    def start_series(self) -> None:
        """The row sums carry over from one series to the next."""

    def learn(self, queries: Floats, targets: Floats, variances: Floats) -> None:
        weights, row_sums, size = self.weights, self.row_sums, len(self.weights)
        lively = variances >= LEAST_VARIANCE
        noises = (variances[lively] * size).tolist()
        ones = np.ones(size)
        for query, target, noise in zip(
            queries[lively].astype(np.float64), targets[lively].tolist(), noises, strict=True
        ):
            forecast = float(query.dot(weights))
            error = target - forecast
            if abs(error) <= TOLERATED_ERROR and 0 <= forecast <= 1:
                continue
            # The half makes the sign of zero -1, as in the encoder.
            direction = np.copysign(ones, query * row_sums - 0.5)
            total = float(direction.dot(ones))
            if self.stable:
                gain = min(self.rate / (abs(total) + noise), 1 / size)
                weights += query * (row_sums > 0) * (gain * error)
                row_sums += direction * total
            elif divisor := total + noise:
                weights += direction * (self.rate * error / divisor)
                row_sums += direction * (total if divisor > 0 else -total)
