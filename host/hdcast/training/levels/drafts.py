"""Trained models whose size is still open: one fit for all series, or one for each of a few."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hdcast.model import Model
from hdcast.model.limits import MAX_TERMS
from hdcast.progress import Progress, silent
from hdcast.training.blueprint import Blueprint, Errors, Guard
from hdcast.training.dataset import Dataset
from hdcast.training.examples import Examples, History, usable_examples
from hdcast.training.guarding import choose_guard
from hdcast.training.levels.fitting import Fit, fit
from hdcast.training.levels.profiles import with_profile
from hdcast.training.levels.recipe import Recipe, quantize
from hdcast.training.levels.sizing import Sizes, usual_size
from hdcast.training.planning import without_hints
from hdcast.training.settings import Settings

MOST_EXAMPLES = 100_000
USUAL_DIMENSIONS = {"forecast": 256, "regress": 768}  # the most, with no budget given
BUDGETED_DIMENSIONS = 1024
# Far errors overlap, so held-out steps flatter a fit to them: it must take this share off.
HINT_GAIN = 0.12
SAMPLED_EXAMPLES, SAMPLED_DIMENSIONS, SAMPLED_GAIN = 20_000, 32, 0.03
MOST_APART = 8  # series that may each get their own weights: a step reads the inputs of all
LEAST_OWN_EXAMPLES = 100
AMPLE_OWN_EXAMPLES = 2000  # with so many, a series has little to learn from the others
SHARING_GAIN = 0.02  # of squared error: the held-out time may be an odd one, so it must be clear


@dataclass(frozen=True)
class Part:
    """The fit for one set of weights."""

    examples: Examples
    fit: Fit

    def recipe(self, size: int) -> Recipe:
        usual = self.examples.history.usual
        weights = usual.weights if usual else None
        return dataclasses.replace(self.fit.recipe(size), rhythm_weights=weights)

    def near_errors(self, size: int) -> NDArray[np.float64]:
        return self.fit.held_out_errors(size)[:, : self.examples.data.blueprint.near]


@dataclass(frozen=True)
class Draft:
    parts: list[Part]
    guard: Guard
    warm_up: int

    @property
    def fits(self) -> list[Fit]:
        return [part.fit for part in self.parts]

    @property
    def blueprint(self) -> Blueprint:
        """With the rhythm and the hints that any part needs."""
        own = [part.examples.data.blueprint for part in self.parts]
        rhythm = max((each.rhythm for each in own), key=lambda r: (r.uses_week, r.cycle))
        outlook = max((each.outlook for each in own), key=lambda each: each.has_hints)
        return dataclasses.replace(own[0], rhythm=rhythm, outlook=outlook)

    def recipes(self, sizes: Sizes) -> list[Recipe]:
        return list(map(Part.recipe, self.parts, sizes))

    def model(self, sizes: Sizes) -> Model:
        blueprint, recipes = self.blueprint, self.recipes(sizes)
        errors = Errors.of(
            np.vstack([*map(Part.near_errors, self.parts, sizes)]), blueprint.coverage
        )
        warm_up = min(self.warm_up, max(recipe.window for recipe in recipes))
        return quantize(recipes, blueprint, errors, self.guard, warm_up=warm_up)


def _far_gain(fitted: Fit) -> float:
    return 1 - fitted.far_ratio(fitted.best_size(len(fitted.losses), 0))


def _may_gain_by_hints(examples: Examples, dimensions: int, seed: int) -> bool:
    """On a long log, a small fit to a sample shows at a tenth of the cost if hints are hopeless."""
    if len(examples) < SAMPLED_EXAMPLES:
        return True
    sample = examples.take(slice(None, None, len(examples) // SAMPLED_EXAMPLES))
    fitted = fit(sample, min(dimensions, SAMPLED_DIMENSIONS), seed, silent)
    return _far_gain(fitted) >= SAMPLED_GAIN


def _part(
    examples: Examples, settings: Settings, progress: Progress, needs_week: bool = False
) -> Part:
    dimensions = settings.dimensions
    if dimensions is None:
        has_budget = settings.max_cycles or settings.max_ram
        dimensions = BUDGETED_DIMENSIONS if has_budget else USUAL_DIMENSIONS[settings.task]
        dimensions = min(dimensions, len(examples) // 2)
    profiled = with_profile(examples, needs_week)
    has_hints = examples.data.blueprint.outlook.has_hints
    if not has_hints or _may_gain_by_hints(profiled, dimensions, settings.seed):
        fitted = fit(profiled, dimensions, settings.seed, progress)
        if not has_hints or _far_gain(fitted) >= HINT_GAIN:
            return Part(profiled, fitted)
    # Far steps thin out the examples, so those are found again.
    data = without_hints(examples.data)
    plain = usable_examples(data, examples.history, MOST_EXAMPLES)[0]
    plain = plain.take(np.isin(plain.series, np.unique(examples.series)))
    return _part(plain, settings, progress, needs_week)


def _own_parts(examples: Examples, settings: Settings, progress: Progress) -> list[Part]:
    """A fit for each series, if they are few and each has enough examples."""
    count, series = len(examples.data.blueprint.scales), examples.series
    if (
        not 1 < count <= MOST_APART
        or np.bincount(series, minlength=count).min() < LEAST_OWN_EXAMPLES
    ):
        return []
    own = [examples.take(series == index) for index in range(count)]
    # The kernel measures all series' distance from the usual by one rhythm, daily or weekly.
    needs_week = any(with_profile(each).data.blueprint.rhythm.uses_week for each in own)
    parts = [_part(each, settings, progress, needs_week) for each in own]
    terms = {term for part in parts for term in part.recipe(usual_size(part.fit, settings)).terms}
    return parts if len({term.signal for term in terms}) + count <= MAX_TERMS else []


def _gain_by_sharing(shared: Part, parts: list[Part], settings: Settings) -> bool:
    """Whether, on held-out steps, the series gain on the whole and none loses beyond chance."""
    errors = shared.near_errors(usual_size(shared.fit, settings))
    series = np.concatenate([held.series for held in shared.fit.held_out])
    ratios = []
    for index, part in enumerate(parts):
        own, pooled = part.near_errors(usual_size(part.fit, settings)), errors[series == index]
        if not len(pooled):
            return False
        ratios.append((((pooled**2).mean(0) + 1) / ((own**2).mean(0) + 1)).mean())
        if ratios[-1] > 1 + len(pooled) ** -0.5:
            return False
    return bool(np.mean(ratios) < 1 - SHARING_GAIN)


def draft(data: Dataset, settings: Settings, progress: Progress) -> Draft:
    if data.blueprint.forecasts:
        progress("choosing the guard")
        guard, history = choose_guard(data)
    else:
        guard = Guard()
        history = History(data.readings, data.present, np.ones(len(data.readings), int))
    examples, warm_up = usable_examples(data, history, MOST_EXAMPLES)
    parts = _own_parts(examples, settings, progress)
    if not parts or min(len(part.examples) for part in parts) < AMPLE_OWN_EXAMPLES:
        shared = _part(examples, settings, progress)
        if not parts or _gain_by_sharing(shared, parts, settings):
            parts = [shared]
    return Draft(parts, guard, warm_up)
