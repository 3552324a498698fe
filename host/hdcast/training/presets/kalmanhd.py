"""KalmanHD (Gomez Moreno, Yu and Rosing, ASP-DAC 2024) in floating point."""

from collections.abc import Sequence

import numpy as np

from hdcast.training.presets.encoders import Floats, WindowEncoder
from hdcast.training.presets.learners import CovarianceLearner, MovingVariance, RowSumLearner
from hdcast.training.presets.options import KalmanHDOptions

Series = tuple[Floats, Floats]  # windows, and the value that followed each

RATES = {
    "stable": (0.01, 0.003, 0.03, 0.1),
    "binary": (0.001, 0.0001, 0.01, 0.1),
    "float": (0.1, 0.001, 0.01, 1.0),
}  # those tried for each form; the first is taken when there are too few rows to tell
_ROWS_AT_ONCE = 1024  # bounds the memory that hypervectors take
_TRIAL_ROWS = 12_000


class KalmanHD:
    """A window encoder, a dot product and a Kalman learner, for values scaled to [0, 1]."""

    def __init__(
        self, inputs: int, options: KalmanHDOptions, seed: int = 0, window: int | None = None
    ) -> None:
        """If a row holds other inputs after its window, `window` is the length of the window."""
        self.options = options
        self.window = window or inputs
        self.encoder = WindowEncoder(
            inputs, options.dimensions, seed, options.encoder == "projection"
        )
        self.variance = MovingVariance(options.memory)
        self.learner = self._new_learner(options.rate or RATES[options.form][0])

    def fit(self, series: Sequence[Series]) -> "KalmanHD":
        """One pass over each series in turn, after trials to choose the rate if none is set."""
        if self.options.rate is None:
            with np.errstate(over="ignore", invalid="ignore"):  # a trial may diverge
                self.learner = self._new_learner(self.best_rate(series))
        for windows, targets in series:
            self.learner.start_series()
            self.learn(windows, targets)
        return self

    def learn(self, windows: Floats, targets: Floats) -> None:
        """One pass over the next windows of the current series."""
        for start in range(0, len(windows), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            block = windows[rows]
            variances = self.variance(block[:, : self.window])
            self.learner.learn(self.encoder(block), targets[rows], variances)

    def predict(self, windows: Floats) -> Floats:
        forecasts = np.empty(len(windows))
        for start in range(0, len(windows), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            forecasts[rows] = self.encoder(windows[rows]) @ self.learner.weights
        return forecasts

    def best_rate(self, series: Sequence[Series]) -> float:
        """The rate that, having learned four fifths of some series, best forecasts the rest."""
        learners = [self._new_learner(rate) for rate in RATES[self.options.form]]
        variance = MovingVariance(self.options.memory)
        stride = -(-sum(len(targets) for _, targets in series) // _TRIAL_ROWS)
        held_back = []
        for windows, targets in series[:: max(stride, 1)]:
            windows, targets = windows[-_TRIAL_ROWS:], targets[-_TRIAL_ROWS:]
            queries, cut = self.encoder(windows), len(targets) - len(targets) // 5
            held_back.append((queries[cut:], targets[cut:]))
            variances = variance(windows[:cut, : self.window])
            for learner in learners:
                learner.start_series()
                learner.learn(queries[:cut], targets[:cut], variances)
        weights = np.column_stack([learner.weights for learner in learners])
        losses = np.zeros(len(learners))
        for queries, targets in held_back:
            losses += ((queries @ weights - targets[:, None]) ** 2).sum(axis=0)
        return learners[np.nan_to_num(losses, nan=np.inf).argmin()].rate

    def _new_learner(self, rate: float) -> RowSumLearner | CovarianceLearner:
        if self.options.form == "float":
            return CovarianceLearner(self.options.dimensions, rate)
        return RowSumLearner(self.options.dimensions, rate, self.options.form == "stable")
