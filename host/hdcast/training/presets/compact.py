"""The presets' compact forms in floating point, for standardised values.

Training solves at once for the weights that the papers' learners approach row by row, and keeps
them within a limit that is low enough for a flipped bit to matter little.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve
from scipy.optimize import Bounds, minimize

from hdcast.training.presets.encoders import Floats, HadamardEncoder, bipolar
from hdcast.training.presets.learners import moving_mean
from hdcast.training.presets.options import CompactKalmanHDOptions, CompactRegHDOptions
from hdcast.training.presets.predictors import Clusters, blend

CompactOptions = CompactRegHDOptions | CompactKalmanHDOptions

BANDWIDTHS = (0.5, 1.0, 2.0)
PENALTIES = (3, 10, 30, 100, 300, 1000, 3000, 10_000)  # each in rows' worth
LIMIT_RANGE = (2.0**-7, 1.0)  # the least leaves a model that found nothing room to learn
LIMIT_DEVIATIONS = 1.2  # the limit, in deviations of the weights that a fit without one has
FLIPPED_SHARE = 0.02  # training minimises the error with this share of the bits flipped
_TRIAL_ROWS = 12_000
_ROWS_AT_ONCE = 4096
_CLUSTER_ROUNDS = 8


class Moments(NamedTuple):
    """All that the squared error of a linear model depends on."""

    gram: Floats
    cross: Floats
    energy: float

    @classmethod
    def of(cls, queries: Floats, targets: Floats, importance: Floats) -> "Moments":
        roots = np.sqrt(importance).astype(np.float32)
        queries, targets = queries * roots[:, None], (targets * roots).astype(np.float32)
        gram, cross = queries.T @ queries, targets @ queries
        return cls(gram.astype(float), cross.astype(float), float(targets @ targets))

    def plus(self, other: "Moments") -> "Moments":
        return Moments(self.gram + other.gram, self.cross + other.cross, self.energy + other.energy)

    def squared_error(self, weights: Floats) -> float:
        return float(self.energy + weights @ (self.gram @ weights - 2 * self.cross))

    def ridge(self, penalty: float) -> Floats:
        stiffened = self.gram + penalty * np.eye(len(self.gram))
        return solve(stiffened, self.cross, assume_a="pos", check_finite=False)

    def limited(self, penalty: float, limit: float, prior: Floats) -> Floats:
        """The weights within ±limit that fit best, at a penalty for leaving `prior`."""

        def loss(shares: Floats) -> tuple[float, Floats]:
            weights = shares * limit
            slope, away = self.gram @ weights - self.cross, weights - prior
            value = weights @ (slope - self.cross) + penalty * away @ away
            return float(value), 2 * limit * (slope + penalty * away)

        options = {"maxiter": 300}
        found = minimize(
            loss, prior / limit, jac=True, bounds=Bounds(-1, 1), options=options, method="L-BFGS-B"
        )
        return found.x * limit


class Choice(NamedTuple):
    loss: float
    encoder: HadamardEncoder
    penalty: float
    limit: float


@dataclass(frozen=True)
class Compact:
    """An encoder, clusters, and for each a model whose weights lie within ±limit."""

    encoder: HadamardEncoder
    clusters: Clusters
    models: Floats
    limit: float

    def blocks(self, rows: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """Some rows at a time, with their hypervectors and each model's confidence."""
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            queries = self.encoder(rows[block])
            yield block, queries, self.clusters.confidences(self.clusters.similarities(queries))

    def predict(self, rows: Floats) -> Floats:
        blocks = self.blocks(rows)
        return np.concatenate([blend(queries, self.models, trust) for _, queries, trust in blocks])

    def moments(self, rows: Floats, targets: Floats, importance: Floats) -> list[Moments]:
        """For each model, of the rows as far as it is trusted for them."""
        totals: list[Moments] = []
        for block, queries, trust in self.blocks(rows):
            more = [Moments.of(queries, targets[block], importance[block] * own) for own in trust.T]
            totals = list(map(Moments.plus, totals, more)) if totals else more
        return totals

    def fitted(self, moments: Sequence[Moments], penalty: float) -> "Compact":
        """One model for all rows comes first, and each cluster's own departs from that."""
        whole, *others = moments
        for other in others:
            whole = whole.plus(other)
        shared = whole.limited(penalty, self.limit, np.zeros(len(whole.cross)))
        own = (
            [each.limited(penalty, self.limit, shared) for each in moments] if others else [shared]
        )
        return replace(self, models=np.array(own))


def flip_noise(limit: float, query_energy: float) -> float:
    """The squared error that flipped bits add: the top bit moves a weight by the whole limit."""
    return FLIPPED_SHARE * 4 / 3 * limit**2 * query_energy


def _choices(
    encoder: HadamardEncoder,
    rows: Floats,
    targets: Floats,
    importance: Floats,
    held: NDArray[np.bool_],
) -> Iterator[Choice]:
    """Each penalty, with its loss on the rows that are `held` back."""
    queries = encoder(rows)
    seen = Moments.of(queries[~held], targets[~held], importance[~held])
    unseen = Moments.of(queries[held], targets[held], np.ones(held.sum()))
    for penalty in PENALTIES:
        weights = seen.ridge(penalty)
        limit = float(np.clip(LIMIT_DEVIATIONS * weights.std(), *LIMIT_RANGE))
        noise = flip_noise(limit, np.trace(unseen.gram))
        yield Choice(unseen.squared_error(weights) + noise, encoder, penalty, limit)


def _clusters(queries: Floats, count: int, temperature: float, seed: int) -> Clusters:
    """k-means by Hamming distance: a centre takes the commoner sign of its queries."""
    signs = bipolar(queries)
    first = np.resize(np.random.default_rng([seed, 1]).permutation(len(signs)), count)
    clusters = Clusters(signs[first], "naive", temperature)
    for _ in range(_CLUSTER_ROUNDS if count > 1 else 0):
        members = np.eye(count, dtype=np.float32)[(signs @ clusters.centres.T).argmax(axis=1)]
        clusters.centres = bipolar(members.T @ signs + clusters.centres / 2)
    return clusters


def fit_compact(
    rows: Floats,
    targets: Floats,
    cut: int,
    emphases: Sequence[Floats],
    noisy_sources: int,
    options: CompactOptions,
    seed: int,
) -> tuple[Compact, Floats]:
    """The model, and forecasts for the rows from `cut` on by one that was not fitted to them.

    Those rows choose the bandwidth, the penalty, and one of `emphases`: how much each input counts.
    """
    if isinstance(options, CompactRegHDOptions):
        takes_signs, models, temperature = False, options.models, options.temperature
        bandwidths = (options.bandwidth,) if options.bandwidth else BANDWIDTHS
        importance = np.ones(len(rows))
    else:
        takes_signs, models, temperature, bandwidths = True, 1, 1.0, (np.pi / 2,)
        noise = moving_mean(np.mean(rows[:, :noisy_sources] ** 2, axis=1), options.memory, 1.0)
        importance = 2 / (1 + noise)  # which makes the fit that of a full Kalman filter
    tried = np.unique(np.linspace(0, len(rows) - 1, _TRIAL_ROWS).round().astype(int))
    trial = rows[tried], targets[tried], importance[tried], tried >= cut
    encoders = (
        HadamardEncoder(emphasis * bandwidth, options.dimensions, takes_signs, seed)
        for emphasis, bandwidth in product(emphases, bandwidths)
    )
    _, encoder, penalty, limit = min(
        (choice for each in encoders for choice in _choices(each, *trial)),
        key=lambda choice: choice.loss,
    )
    clusters = _clusters(encoder(rows[tried]), models, temperature, seed)
    blank = Compact(encoder, clusters, np.zeros(0), limit)
    early, late = (
        blank.moments(rows[part], targets[part], importance[part])
        for part in (slice(cut), slice(cut, None))
    )
    final = blank.fitted(list(map(Moments.plus, early, late)), penalty)
    return final, blank.fitted(early, penalty).predict(rows[cut:])
