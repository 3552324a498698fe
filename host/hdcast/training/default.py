"""Training the default model: guard, fit, size, quantize."""

import dataclasses
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass

import numpy as np

import hdcast_boards
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.training.blueprint import Blueprint, Errors, Guard, Signal
from hdcast.training.dataset import Dataset
from hdcast.training.examples import Examples, History, usable_examples
from hdcast.training.fitting import Fit, fit
from hdcast.training.guarding import choose_guard
from hdcast.training.profiles import with_profile
from hdcast.training.recipe import Recipe, quantize
from hdcast.training.settings import Progress, Settings
from hdcast_firmware.kernel import frame

MOST_EXAMPLES = 100_000
# With no budget given: the most dimensions, and the most cost as `selection` counts it.
USUAL_DIMENSIONS = {"forecast": 256, "regress": 768}
USUAL_COST = {"forecast": 24_000, "regress": 100_000}
BUDGETED_DIMENSIONS = 1024
CODE_BYTES = 28_000  # ample for a viper kernel of the usual cost
TOLERANCE = 0.0001  # of squared error: what a smaller model may give away


@dataclass(frozen=True)
class Draft:
    """A trained model whose size is still open."""

    examples: Examples
    fit: Fit
    guard: Guard
    warm_up: int

    def model(self, size: int) -> Model:
        blueprint, recipe = self.examples.data.blueprint, self.fit.recipe(size)
        if usual := self.examples.history.usual:
            recipe = dataclasses.replace(recipe, profile=usual.profile)
        errors = Errors.of(self.fit.held_out_errors(size), blueprint.coverage)
        return quantize(
            recipe, blueprint, errors, self.guard, warm_up=min(self.warm_up, recipe.window)
        )


def draft(data: Dataset, settings: Settings, progress: Progress) -> Draft:
    if data.blueprint.forecasts:
        progress("choosing the guard")
        guard, history = choose_guard(data)
    else:
        guard, history = (
            Guard(),
            History(data.readings, data.present, np.ones(len(data.readings), int)),
        )
    examples, warm_up = usable_examples(data, history, MOST_EXAMPLES)
    examples = with_profile(examples)
    dimensions = settings.dimensions
    if dimensions is None:
        has_budget = settings.max_cycles or settings.max_ram
        dimensions = BUDGETED_DIMENSIONS if has_budget else USUAL_DIMENSIONS[settings.task]
        dimensions = min(dimensions, len(examples) // 2)
    return Draft(examples, fit(examples, dimensions, settings.seed, progress), guard, warm_up)


def _overrun(model: Model, settings: Settings) -> str | None:
    """Which budget a model exceeds, measured on the code that export writes."""
    from hdcast import footprint

    board = hdcast_boards.load(settings.board)
    ram = footprint.size(model, board, settings.form).ram
    if ram > (settings.max_ram or board.usable_ram):
        return f"{ram:,} bytes of RAM"
    if settings.max_cycles:
        cycles = footprint.cycles(model, settings.form).mean
        if cycles > settings.max_cycles:
            return f"{cycles:,.0f} cycles a step"
    return None


def _within_memory(draft: Draft, size: int, settings: Settings) -> int:
    """Every horizon has its own weights, so far horizons can outgrow the board. If no size fits,
    the model may be meant for the host, and export says what to reduce."""
    room = hdcast_boards.load(settings.board).usable_ram - CODE_BYTES

    def overflows(size: int) -> bool:
        model = draft.model(size)
        return model.state.nbytes + len(model.program.table_bytes) > room

    if settings.horizon == 1 or not overflows(size):
        return size
    fitting = bisect_right(range(1, size), False, key=overflows)
    return draft.fit.best_size(fitting, TOLERANCE) if fitting else size


def chosen_size(draft: Draft, settings: Settings, progress: Progress) -> int:
    path = draft.fit.final.path
    if settings.max_cycles or settings.max_ram:
        progress("measuring sizes against the budget")
        if overrun := _overrun(draft.model(0), settings):
            raise HdcastError(
                f"the smallest model needs {overrun} as {settings.form}; raise the budget, "
                "shorten --horizon, or budget for another --form"
            )
        sizes = range(1, draft.fit.best_size(len(path.order), 0) + 1)
        fitting = bisect_right(sizes, False, key=lambda n: bool(_overrun(draft.model(n), settings)))
        best = draft.fit.best_size(fitting, 0)
        return fitting if _overrun(draft.model(best), settings) else best
    allowed = int(np.searchsorted(path.costs, USUAL_COST[settings.task]))
    best = draft.fit.best_size(allowed, TOLERANCE)
    if settings.dimensions is None:
        return _within_memory(draft, best, settings)
    return int(np.flatnonzero(path.order >= len(path.pool.terms)).max(initial=best - 1)) + 1


def describe_signal(blueprint: Blueprint, signal: Signal, lag: int = 0) -> str:
    if signal.source < 0:
        return "time of day" if signal.source == frame.TIME_OF_DAY else "weekday"
    if signal.source == blueprint.deviation:
        return "distance from the usual reading"
    name = blueprint.inputs[signal.source - 1].name if signal.source else blueprint.target
    if signal.source or not blueprint.forecasts:
        return name
    steps = lag + signal.depth + 1
    return f"{name}, {steps} {'step' if steps == 1 else 'steps'} before"


def _importance(recipe: Recipe, examples: Examples) -> dict[str, float]:
    """Each input's share of the movement that the model puts into its next forecast."""
    blueprint, shares = examples.data.blueprint, Counter[str]()
    sample = examples.take(slice(None, None, len(examples) // 2000 + 1))
    moves = sample.term_matrix(list(recipe.terms)).std(1) * np.abs(recipe.term_weights[0])
    for term, move in zip(recipe.terms[1:], moves[1:], strict=True):
        shares[describe_signal(blueprint, term.signal)] += move
    moves = sample.node_matrix(list(recipe.nodes)).std(1) * np.abs(recipe.node_weights[0])
    for node, move in zip(recipe.nodes, moves, strict=True):
        for test in node:
            shares[describe_signal(blueprint, *test.binding)] += move / len(node)
    if examples.history.usual:
        shares["usual change at this time"] = (sample.changes() - sample.targets())[:, 0].std()
    total = sum(shares.values())
    return {name: round(float(move / total), 3) for name, move in shares.most_common() if move}


def train_default(data: Dataset, settings: Settings, progress: Progress) -> Model:
    trained = draft(data, settings, progress)
    size = chosen_size(trained, settings, progress)
    model, recipe = trained.model(size), trained.fit.recipe(size)
    history = trained.examples.history
    notes = {
        "dimensions": len(recipe.nodes),
        "terms": len(recipe.terms),
        "window": recipe.window + 1 if data.blueprint.forecasts else 0,
        "spikes": int((data.present & ~history.trusted).sum()),
        # Held-out RMSE over that of the last value or, in regression, of the median.
        "validation_ratio": round(trained.fit.error_ratio(size), 3),
        "importance": _importance(recipe, trained.examples),
    }
    return dataclasses.replace(model, notes=model.notes | notes)
