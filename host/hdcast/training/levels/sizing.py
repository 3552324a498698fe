"""How far along its path of features a model goes: by validation, within a budget."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

import hdcast_boards
from hdcast.cost import footprint
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.progress import Progress
from hdcast.training import room
from hdcast.training.levels.fitting import Fit
from hdcast.training.planning import MOST_DENSE
from hdcast.training.settings import Settings

Sizes = tuple[int, ...]  # one for all series, or one for each
Builder = Callable[[Sizes], Model]

USUAL_COST = {"forecast": 22_500, "regress": 100_000}  # with no budget, as `selection` counts it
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


def _cut(sizes: Sizes, most: int) -> Sizes:
    return tuple(min(size, most) for size in sizes)


def _best_within(fits: Sequence[Fit], sizes: Sizes, tolerance: float) -> Sizes:
    return tuple(fit.best_size(size, tolerance) for fit, size in zip(fits, sizes, strict=True))


def _within_budget(fits: Sequence[Fit], build: Builder, settings: Settings) -> Sizes:
    wanted = tuple(fit.best_size(len(fit.losses), 0) for fit in fits)
    measured = cache(lambda sizes: _usage(build(sizes), settings))

    def usage(most: int) -> float:
        return measured(_cut(wanted, most))[0]

    if usage(0) > 1:
        raise HdcastError(
            f"the smallest model needs {measured(_cut(wanted, 0))[1]} as {settings.form}; "
            "raise the budget, shorten --horizon, or budget for another --form"
        )
    fitting, too_large = 0, max(wanted)
    costs = np.append(0, fits[wanted.index(too_large)].final.path.costs)
    if usage(too_large) <= 1:
        return wanted
    # Each probe compiles a kernel, so the estimated costs say where to look.
    for _ in range(MOST_PROBES):
        ends = [fitting, too_large]
        shares = [usage(end) for end in ends]
        if too_large - fitting < 2 or shares[0] > FULL_ENOUGH:
            break
        aim = np.interp((1 + FULL_ENOUGH) / 2, shares, costs[ends])
        probe = int(np.clip(np.searchsorted(costs, aim), fitting + 1, too_large - 1))
        fitting, too_large = (probe, too_large) if usage(probe) <= 1 else (fitting, probe)
    best = _best_within(fits, _cut(wanted, fitting), 0)
    return best if measured(best)[0] <= 1 else _cut(wanted, fitting)


def _within_memory(fits: Sequence[Fit], build: Builder, sizes: Sizes, settings: Settings) -> Sizes:
    if not room.shortfall(build(sizes), settings):
        return sizes
    most = room.largest_that_fits(range(max(sizes)), lambda n: build(_cut(sizes, n)), settings)
    if most is None:
        return sizes
    best = _best_within(fits, _cut(sizes, most), TOLERANCE)
    return _cut(sizes, most) if room.shortfall(build(best), settings) else best


def usual_size(fit: Fit, settings: Settings) -> int:
    """The size with no budget, on a board with ample room."""
    path, outlook = fit.final.path, fit.held_out[0].data.blueprint.outlook
    # An outlook takes its share of the board, a long one the most: its hints cost at each anchor.
    is_far = outlook.has_hints and outlook.steps[-1] > MOST_DENSE
    most = USUAL_COST[settings.task] / (4 if is_far else 2 if outlook.steps else 1)
    best = fit.best_size(int(np.searchsorted(path.costs, most)), TOLERANCE)
    if settings.dimensions is None:
        return best
    return int(np.flatnonzero(path.order >= len(path.pool.terms)).max(initial=best - 1)) + 1


def chosen_sizes(
    fits: Sequence[Fit], build: Builder, settings: Settings, progress: Progress
) -> Sizes:
    if settings.max_cycles or settings.max_ram:
        progress("measuring sizes against the budget")
        return _within_budget(fits, build, settings)
    sizes = tuple(usual_size(fit, settings) for fit in fits)
    return _within_memory(fits, build, sizes, settings) if settings.dimensions is None else sizes
