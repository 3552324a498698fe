"""KalmanHD (Gomez Moreno, Yu and Rosing, ASP-DAC 2024) in floating point."""

import numpy as np

from hdcast.presets.encoders import Floats, WindowEncoder
from hdcast.presets.learners import CovarianceLearner, MovingVariance, RowSumLearner
from hdcast.presets.options import KalmanHDOptions

_ROWS_AT_ONCE = 1024  # bounds the memory that hypervectors take


class KalmanHD:
    """A window encoder, a dot product and a Kalman learner, for values scaled to [0, 1]."""

    def __init__(self, inputs: int, options: KalmanHDOptions, seed: int = 0) -> None:
        learner = RowSumLearner if options.form == "binary" else CovarianceLearner
        self.encoder = WindowEncoder(inputs, options.dimensions, seed)
        self.learner: RowSumLearner | CovarianceLearner = learner(options.dimensions, options.rate)
        self.variance = MovingVariance(options.memory)

    def learn(self, windows: Floats, targets: Floats) -> None:
        """One pass over the next windows of the current series."""
        for start in range(0, len(windows), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            block = windows[rows]
            self.learner.learn(self.encoder(block), targets[rows], self.variance(block))

    def learn_series(self, windows: Floats, targets: Floats) -> None:
        """One pass over a new series."""
        self.learner.start_series()
        self.learn(windows, targets)

    def predict(self, windows: Floats) -> Floats:
        forecasts = np.empty(len(windows))
        for start in range(0, len(windows), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            forecasts[rows] = self.encoder(windows[rows]) @ self.learner.weights
        return forecasts
