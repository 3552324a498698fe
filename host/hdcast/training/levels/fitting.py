"""Fitting the default model, with its size and its penalty chosen on examples held out."""

import dataclasses
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hdcast.progress import Progress
from hdcast.training.examples import Examples
from hdcast.training.levels import candidates
from hdcast.training.levels.recipe import Recipe
from hdcast.training.levels.selection import (
    Floats,
    Moments,
    Path,
    choose_path,
    moments_of,
    pool_of,
    squared_errors,
)
from hdcast.training.levels.trees import propose_nodes
from hdcast.training.seasons import NEAR_LAGS

PENALTIES = (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0)
PATH_PENALTY = 30.0
FEW_EXAMPLES = 5000  # below this, one split is too noisy to choose by
REGROWN_BELOW = 20_000  # above this, dimensions found without the held-out examples are as good
POOL = 2.0
MISLED = 0.05  # of squared error: what the largest size loses to the best on held-out examples


@dataclass(frozen=True)
class Trial:
    path: Path
    fitted: Moments
    held_out: Examples | None = None


def _importance(errors: Floats) -> Floats:
    """Weights that count each horizon by its relative error, and the first as half of all."""
    shares = np.ones(len(errors))
    shares[0] = max(len(errors) / 2, 1)
    return shares / shares.sum() / np.maximum(errors, 1e-9)


def kept_terms(examples: Examples) -> int:
    """The bias and the latest change stay even if useless now: the board may learn their use."""
    return 1 + bool(examples.data.lags)


def _grow(examples: Examples, dimensions: int, seed: int) -> Trial:
    pool = pool_of(examples, candidates.terms(examples))
    moments, every = moments_of(examples, pool), np.arange(len(pool))
    linear = pool.recipe(every, moments.weights(every, pool.penalties(PATH_PENALTY)))
    residuals = examples.targets() - examples.predict(linear)
    nodes = propose_nodes(examples, residuals, int(POOL * dimensions), seed)
    if nodes:
        pool = dataclasses.replace(pool, nodes=nodes)
        moments = moments_of(examples, pool)
    importance = _importance((residuals**2).mean(0))
    first = kept_terms(examples)
    # The errors of forecasts far ahead overlap, so the examples hold less evidence.
    penalty = PATH_PENALTY * examples.data.blueprint.steps[-1] ** 0.5
    return Trial(choose_path(pool, moments, penalty, importance, first, dimensions), moments)


def _splits(examples: Examples, seed: int) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Forecasts are always judged on what came later; rows of a table are shuffled."""
    count, blueprint = len(examples), examples.data.blueprint
    everything, few = np.arange(count), count < FEW_EXAMPLES
    if not blueprint.forecasts:
        folds = np.array_split(np.random.default_rng(seed).permutation(count), 5)
        return [(np.setdiff1d(everything, fold), fold) for fold in folds[: 3 if few else 1]]
    bounds = [int(count * share) for share in ((0.55, 0.7, 0.85, 1) if few else (0.8, 1))]
    # The outcomes of the last examples lie in the held-out time.
    overlap = min((blueprint.steps[-1] - 1) * len(blueprint.scales), bounds[0] // 2)
    spans = pairwise(bounds)
    return [(everything[: a - overlap], everything[a:b]) for a, b in spans if b > a]


@dataclass(frozen=True)
class Fit:
    """A family of models of growing size: size n has the first n features of the path."""

    final: Trial
    trials: list[Trial]
    losses: Floats  # by size: relative squared error, up to a constant
    penalties: Floats  # size by horizon: the one that gave it
    least_size: int

    @property
    def held_out(self) -> list[Examples]:
        return [trial.held_out for trial in self.trials if trial.held_out]

    def best_size(self, allowed: int, tolerance: float) -> int:
        """The smallest size up to `allowed` whose loss is within `tolerance` of the best."""
        losses = self.losses[: allowed + 1]
        return int(np.argmax(losses <= losses.min() + tolerance))

    def recipe(self, size: int, trial: Trial | None = None) -> Recipe:
        trial = trial or self.final
        pool, order = trial.path.pool, trial.path.order
        chosen = order[: max(size, self.least_size)]
        weights = np.zeros((len(chosen), trial.fitted.cross.shape[1]))
        for penalty in np.unique(self.penalties[size]):
            own = self.penalties[size] == penalty
            fitted = trial.fitted.weights(chosen[:size], pool.penalties(penalty))
            weights[:size, own] = fitted[:, own]
        return pool.recipe(chosen, weights)

    def held_out_errors(self, size: int) -> Floats:
        """Example by horizon."""
        return np.vstack(
            [
                trial.held_out.targets() - trial.held_out.predict(self.recipe(size, trial))
                for trial in self.trials
                if trial.held_out
            ]
        )

    def far_ratio(self, size: int) -> float:
        """The share that is left of the outlook's squared error at far anchors, held out."""
        before = (np.vstack([each.targets() for each in self.held_out]) ** 2).sum(0) + 1
        return float(((self.held_out_errors(size) ** 2).sum(0) / before)[1:].mean())

    def error_ratio(self, size: int) -> float:
        changes = np.vstack([each.changes() for each in self.held_out])
        errors = self.held_out_errors(size)
        return float(np.sqrt(((errors**2).sum() + 1) / ((changes**2).sum() + 1)))


def _fit(examples: Examples, dimensions: int, seed: int, progress: Progress) -> Fit:
    splits = _splits(examples, seed)
    trials, errors = [], []
    for number, (fitted, held) in enumerate(splits, 1):
        progress(f"validating, {number} of {len(splits)}")
        held_out = examples.take(held)
        trial = dataclasses.replace(
            _grow(examples.take(fitted), dimensions, seed), held_out=held_out
        )
        unseen = moments_of(held_out, trial.path.pool)
        by_penalty = [squared_errors(trial.path, trial.fitted, unseen, p) for p in PENALTIES]
        errors.append(np.array([np.vstack([unseen.energy, each]) for each in by_penalty]))
        trials.append(trial)
    progress("fitting")
    if len(examples) < REGROWN_BELOW:
        final = _grow(examples, dimensions, seed)
    else:
        final = Trial(trial.path, trial.fitted + unseen)
    sizes = np.arange(len(final.path.order) + 1)
    total = np.sum([each[:, np.minimum(sizes, each.shape[1] - 1)] for each in errors], axis=0)
    losses = total.min(0) @ _importance(total.min((0, 1)))
    # The held-out time may be an odd one, so terms that clearly helped before it have a say too.
    losses = losses / max(losses.min(), 1e-12) - np.append(0, final.path.savings)
    return Fit(final, trials, losses, np.take(PENALTIES, total.argmin(0)), kept_terms(examples))


def fit(examples: Examples, dimensions: int, seed: int, progress: Progress) -> Fit:
    """A season that does not last misleads the choice of every feature, so where the full model
    does badly on later readings, the near lags get a try of their own."""
    fits = [_fit(examples, dimensions, seed, progress)]
    near = tuple(lag for lag in examples.data.lags if lag <= NEAR_LAGS)
    if near != examples.data.lags and fits[0].losses[-1] > fits[0].losses.min() + MISLED:
        data = dataclasses.replace(examples.data, lags=near)
        fits.append(_fit(dataclasses.replace(examples, data=data), dimensions, seed, progress))
        fits.sort(key=lambda each: each.error_ratio(int(each.losses.argmin())))
    return fits[0]
