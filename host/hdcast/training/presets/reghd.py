"""RegHD (Hernández-Cano et al., DAC 2021) in floating point."""

from collections.abc import Callable

import numpy as np

from hdcast.training.presets.encoders import Floats, ProjectionEncoder, bipolar
from hdcast.training.presets.learners import errors_in_turn
from hdcast.training.presets.options import RegHDOptions
from hdcast.training.presets.predictors import Clusters, binary_copy, blend

BATCH = 32  # rows between refreshes of the clusters and of the binary copies
BINARY_QUERY = 0.5  # the size of a binary query's elements: as long as the longest full query
_PATIENCE = 3
_KEPT_ELEMENTS = 1 << 26  # hypervectors are kept between passes while they fit in this


class RegHD:
    """A projection encoder, k clustered models and an LMS learner, for standardised values."""

    def __init__(self, examples: Floats, options: RegHDOptions, seed: int = 0) -> None:
        """`examples` are rows of inputs, of which k random ones start the clusters."""
        self.options = options
        self.encoder = ProjectionEncoder(
            examples.shape[1], options.dimensions, options.bandwidth, seed
        )
        self._random = np.random.default_rng([seed, 1])
        chosen = np.resize(self._random.permutation(len(examples)), options.models)
        self.clusters = Clusters(
            self.encoder(examples[chosen]), options.clustering, options.temperature
        )
        self.models = np.zeros((options.models, options.dimensions), np.float32)
        self.passes = 0

    def fit(
        self, rows: Floats, targets: Floats, progress: Callable[[str], None] | None = None
    ) -> "RegHD":
        """Shuffled passes until the error of a pass settles, or `options.passes` are done."""
        rows = rows.astype(np.float32)
        fits = len(rows) * self.options.dimensions <= _KEPT_ELEMENTS
        kept = self.encoder(rows) if fits else None
        best, stalled = np.inf, 0
        while self.passes < self.options.passes and stalled < _PATIENCE:
            order = self._random.permutation(len(rows))
            error = 0.0
            for start in range(0, len(rows), BATCH):
                batch = order[start : start + BATCH]
                encoded = self.encoder(rows[batch]) if kept is None else kept[batch]
                error += self._learn_batch(encoded, targets[batch])
            stalled = 0 if error < best * (1 - self.options.tolerance) else stalled + 1
            best = min(best, error)
            self.passes += 1
            if progress:
                progress(f"RegHD pass {self.passes}")
        return self

    def learn(self, rows: Floats, targets: Floats) -> None:
        """One pass over the rows, in their order."""
        for start in range(0, len(rows), BATCH):
            batch = slice(start, start + BATCH)
            self._learn_batch(self.encoder(rows[batch].astype(np.float32)), targets[batch])

    def predict(self, rows: Floats) -> Floats:
        forecasts = np.empty(len(rows))
        models = self._searched_models()
        for start in range(0, len(rows), 8 * BATCH):
            batch = slice(start, start + 8 * BATCH)
            encoded = self.encoder(rows[batch])
            confidences = self.clusters.confidences(self.clusters.similarities(encoded))
            forecasts[batch] = blend(self._queries(encoded), models, confidences)
        return forecasts

    def _queries(self, encoded: Floats) -> Floats:
        if self.options.query == "binary":
            return BINARY_QUERY * bipolar(encoded).astype(encoded.dtype, copy=False)
        return encoded

    def _searched_models(self) -> Floats:
        return binary_copy(self.models) if self.options.model == "binary" else self.models

    def _learn_batch(self, encoded: Floats, targets: Floats) -> float:
        """Update each model by its confidence, and return the summed squared error."""
        if self.options.models == 1:
            confidences = np.ones((len(encoded), 1), np.float32)
        else:
            similarities = self.clusters.similarities(encoded)
            confidences = self.clusters.confidences(similarities)
            self.clusters.absorb(encoded, similarities)
        queries = self._queries(encoded)
        step = self.options.rate / (BINARY_QUERY**2 * self.options.dimensions)
        forecasts = blend(queries, self._searched_models(), confidences)
        # Rows see the updates of the rows before them, also between refreshes of a binary copy:
        # without that, a batch of similar rows overshoots and diverges.
        influence = step * (queries @ queries.T) * (confidences @ confidences.T)
        errors = errors_in_turn(targets.astype(np.float32) - forecasts, influence)
        self.models += np.dot(confidences.T * (step * errors), queries)
        return float(errors @ errors)
