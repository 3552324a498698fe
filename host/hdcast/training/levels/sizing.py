"""How far along its path of features a model goes: by validation, within a budget."""

from collections.abc import Callable
from functools import cache

import numpy as np

import hdcast_boards
from hdcast.cost import footprint
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.progress import Progress
from hdcast.training import room
from hdcast.training.levels.fitting import Fit
from hdcast.training.settings import Settings

Builder = Callable[[int], Model]  # the model of a size

USUAL_COST = {"forecast": 24_000, "regress": 100_000}  # with no budget, as `selection` counts it
TOLERANCE = 0.0001  # of squared error: what a smaller model may give away
FULL_ENOUGH = 0.985  # of a budget
MOST_PROBES = 8


def _usage(model: Model, settings: Settings) -> tuple[float, str]:
    """The share that a model takes of its tighter budget, measured on the exported code."""
    board = hdcast_boards.load(settings.board)
    ram = footprint.size(model, board, settings.form).ram
    most_ram = settings.max_ram or board.usable_ram
    shares = [(ram / most_ram, f"{ram:,} bytes of RAM")]
    if settings.max_cycles and ram <= most_ram:
        cycles = footprint.cycles(model, settings.form).mean
        shares.append((cycles / settings.max_cycles, f"{cycles:,.0f} cycles a step"))
    return max(shares)


def _within_budget(fit: Fit, build: Builder, settings: Settings) -> int:
    usage = cache(lambda size: _usage(build(size), settings))
    if usage(0)[0] > 1:
        raise HdcastError(
            f"the smallest model needs {usage(0)[1]} as {settings.form}; raise the budget, "
            "shorten --horizon, or budget for another --form"
        )
    costs = np.append(0, fit.final.path.costs)
    fitting, too_large = 0, fit.best_size(len(costs), 0)
    if usage(too_large)[0] <= 1:
        return too_large
    # Each probe compiles a kernel, so the estimated costs say where to look.
    for _ in range(MOST_PROBES):
        ends = [fitting, too_large]
        shares = [usage(end)[0] for end in ends]
        if too_large - fitting < 2 or shares[0] > FULL_ENOUGH:
            break
        aim = np.interp((1 + FULL_ENOUGH) / 2, shares, costs[ends])
        probe = int(np.clip(np.searchsorted(costs, aim), fitting + 1, too_large - 1))
        fitting, too_large = (probe, too_large) if usage(probe)[0] <= 1 else (fitting, probe)
    best = fit.best_size(fitting, 0)
    return best if usage(best)[0] <= 1 else fitting


def _within_memory(fit: Fit, build: Builder, size: int, settings: Settings) -> int:
    if not room.shortfall(build(size), settings):
        return size
    largest = room.largest_that_fits(range(size), build, settings)
    if largest is None:
        return size
    best = fit.best_size(largest, TOLERANCE)
    return largest if room.shortfall(build(best), settings) else best


def chosen_size(fit: Fit, build: Builder, settings: Settings, progress: Progress) -> int:
    if settings.max_cycles or settings.max_ram:
        progress("measuring sizes against the budget")
        return _within_budget(fit, build, settings)
    path = fit.final.path
    best = fit.best_size(int(np.searchsorted(path.costs, USUAL_COST[settings.task])), TOLERANCE)
    if settings.dimensions is None:
        return _within_memory(fit, build, best, settings)
    return int(np.flatnonzero(path.order >= len(path.pool.terms)).max(initial=best - 1)) + 1
