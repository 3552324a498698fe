"""KalmanHD straight from its equations, with the d by d matrix: the yardstick for the preset."""

import numpy as np

from hdcast.training.presets.encoders import Floats, WindowEncoder
from hdcast.training.presets.options import KalmanHDOptions


class MatrixKalmanHD:
    """One row a step. `precision` is float32 for timing, as in PyTorch, and float64 for tests."""

    def __init__(
        self, encoder: WindowEncoder, options: KalmanHDOptions, precision: type = np.float32
    ) -> None:
        assert options.rate is not None
        size, self.rate = options.dimensions, options.rate
        self.encoder, self.options, self.precision = encoder, options, precision
        self.weights: Floats = np.zeros(size, precision)
        self.matrix: Floats = np.ones((size, size), precision)
        self.variance = 0.0
        self.start_series()

    def start_series(self) -> None:
        if self.options.form == "float":
            self.matrix = 0.1 * np.eye(self.options.dimensions, dtype=self.precision)

    def encode(self, window: Floats) -> Floats:
        angles = window.astype(self.precision)[:, None] * self.encoder.weights
        return self._sign((np.cos(angles + self.encoder.phases) * np.sin(angles)).sum(axis=0))

    def step(self, window: Floats, query: Floats, target: float) -> float:
        """Forecast from the encoded window, then learn from the target."""
        forecast = float(self.weights @ query)
        error, memory = target - forecast, self.options.memory
        self.variance = memory * self.variance + (1 - memory) * float(window.var(ddof=1))
        if self.options.form == "float":
            spread = self.matrix @ query
            gain = spread / (query @ spread + self.variance)
            self.weights += self.rate * error * gain
            self.matrix -= np.outer(gain, spread)
        elif self.variance >= 0.001 and (abs(error) > 0.1 or not 0 <= forecast <= 1):
            direction = self._sign(query * self.matrix.sum(axis=1))
            gain = direction / (direction.sum() + self.variance * len(query))
            self.weights += self.rate * error * gain
            self.matrix += np.outer(direction, self._sign(gain))
        return forecast

    def _sign(self, values: Floats) -> Floats:
        return np.where(values > 0, self.precision(1), self.precision(-1))
