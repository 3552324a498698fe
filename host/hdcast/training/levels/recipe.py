"""The default model in floating point, and its quantization into the kernel's tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdcast.model import Model
from hdcast.training.blueprint import Blueprint, Errors, Guard, Signal, ring_size
from hdcast_firmware.kernel import frame, levels
from hdcast_firmware.kernel.history import CONSTANT_SIGNAL
from hdcast_firmware.kernel.language import bit_slot

POSITION_OF_SLOT = np.argsort([bit_slot(position) for position in range(32)]).astype(np.uint32)
FEATURE_SPAN_BITS = levels.FEATURE_MAX.bit_length()
ROUNDING_SHARE = 0.005  # of the squared error: the most that 8-bit weights may add
ROUND_WORTH = 4  # the most independent readings that one of each series counts as


class Term(NamedTuple):
    signal: Signal
    low: int
    high: int

    @property
    def shift(self) -> int:
        return max(max(self.high, ~self.low).bit_length() - FEATURE_SPAN_BITS, 0)


BIAS = Term(Signal(frame.CONSTANT), CONSTANT_SIGNAL, CONSTANT_SIGNAL)


class Binding(NamedTuple):
    """A signal as it was `lag` steps ago. Its level was found then, and is not found again."""

    channel: Signal
    lag: int = 0


class Test(NamedTuple):
    binding: Binding
    threshold: int
    reached: bool  # whether the value must be at least the threshold, or below it


Node = tuple[Test, ...]  # a dimension of the hypervector: set where all its tests hold


class Learner(NamedTuple):
    """Variances as multiples of the measurement noise: see `levels.START_VARIANCE`."""

    start: float = 1e-2
    steady_noise: float = 2.0**-23
    drift_noise: float = 2e-5


@dataclass(frozen=True)
class Recipe:
    terms: Sequence[Term]
    term_weights: NDArray[np.float64]  # horizon by term
    nodes: Sequence[Node] = ()
    node_weights: NDArray[np.float64] = field(default_factory=lambda: np.zeros((1, 0)))
    rhythm_weights: NDArray[np.float64] | None = None  # by near step

    @property
    def bindings(self) -> list[Binding]:
        return sorted({test.binding for node in self.nodes for test in node})

    @property
    def window(self) -> int:
        """How many steps back the model looks."""
        depths = [term.signal.depth for term in self.terms]
        return max(depths + [each.channel.depth + each.lag for each in self.bindings])


def _on_common_terms(recipes: Sequence[Recipe], steps: int) -> list[Recipe]:
    """The same forecasts from one list of terms, with weights of 0 for what a recipe lacks."""

    def key(term: Term) -> Term | Signal:
        # The bounds of a level are part of the fit; those of a difference only leave it room.
        return term.signal if term.signal.depth else term

    common: dict[Term | Signal, Term] = {}
    for recipe in recipes:
        for term in recipe.terms:
            common[key(term)] = max(common.get(key(term), term), term, key=lambda each: each.high)
    columns, widened = list(common), []
    for recipe in recipes:
        weights = np.zeros((steps, len(common)))
        own = [columns.index(key(term)) for term in recipe.terms]
        weights[: len(recipe.term_weights), own] = recipe.term_weights
        widened.append(replace(recipe, terms=list(common.values()), term_weights=weights))
    return widened


def term_bits_for(terms: Sequence[Term], weights: NDArray[np.float64]) -> int:
    """The most fractional bits with which the linear term cannot overflow."""
    bounds = np.array([max(term.high, -term.low, 1) for term in terms])
    largest = float(np.abs(weights).max(0) @ bounds)
    # Rounding can add half a step to each weight.
    room = ((1 << 30) - bounds.sum()) / (largest + 1)
    return int(np.clip(np.floor(np.log2(max(room, 1))), 0, 24))


def _word_order(nodes: Sequence[Node]) -> list[int]:
    """Put dimensions that test the same inputs in one word, so the other inputs can skip it."""
    bindings = dict.fromkeys(test.binding for node in nodes for test in node)
    bit_of = {binding: 1 << place for place, binding in enumerate(bindings)}
    needs = [sum({bit_of[test.binding] for test in node}) for node in nodes]
    left, absent = list(range(len(nodes))), -1
    order: list[int] = []
    while left:
        if len(order) % 32 == 0:
            absent = -1
        order.append(min(left, key=lambda index: (needs[index] & absent).bit_count()))
        left.remove(order[-1])
        absent &= ~needs[order[-1]]
    return order


def _cuts(nodes: Sequence[Node]) -> dict[Binding, list[int]]:
    """The thresholds in use for each input."""
    cuts: dict[Binding, set[int]] = {}
    for node in nodes:
        for test in node:
            # A clock that was never set reads below 0, and gets a level of its own.
            unset = {0} if test.binding.channel.source < 0 else set()
            cuts.setdefault(test.binding, unset).add(test.threshold)
    return {binding: sorted(cuts[binding]) for binding in sorted(cuts)}


def _mask_rows(
    binding: Binding, cuts: list[int], nodes: Sequence[Node], word_count: int
) -> NDArray[np.uint32]:
    """An input's masks between each two cuts."""
    allowed = np.zeros((len(cuts) + 1, 32 * word_count), bool)
    allowed[:, : len(nodes)] = True
    for dimension, node in enumerate(nodes):
        for test in node:
            if test.binding == binding:
                first = cuts.index(test.threshold) + 1
                allowed[slice(first) if test.reached else slice(first, None), dimension] = False
                if binding.channel.source < 0:
                    allowed[0, dimension] = False
    return (allowed.reshape(len(allowed), -1, 32) << POSITION_OF_SLOT).sum(2, dtype=np.uint32)


def _encoder(sets: Sequence[Sequence[Node]]) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Each set of nodes fills the same dimensions, through masks of its own."""
    cuts = _cuts([node for nodes in sets for node in nodes])
    own_cuts = [_cuts(nodes) for nodes in sets]
    word_count = -(-max(map(len, sets)) // 32)
    says = {
        (test.binding, dimension // 32)
        for nodes in sets
        for dimension, node in enumerate(nodes)
        for test in node
    }
    channels: list[dict[str, int]] = []
    bindings, thresholds, rows, masks = [], [], [], []  # type: ignore[var-annotated]
    for signal in sorted({binding.channel for binding in cuts}):
        users = [binding for binding in cuts if binding.channel == signal]
        shared = sorted({cut for binding in users for cut in cuts[binding]})
        depth = len(shared).bit_length()
        shared += shared[-1:] * ((1 << depth) - 1 - len(shared))
        for binding in users:
            words = [word for word in range(word_count) if (binding, word) in says]
            place = {"channel": len(channels), "lag": binding.lag, "rows_at": len(rows)}
            bindings.append(place | {"words": words})
            starts = []
            for nodes, by_binding in zip(sets, own_cuts, strict=True):
                used = by_binding.get(binding, [])
                # Levels that this input does not tell apart share a row.
                own_level = np.append(0, np.searchsorted(used, shared, "right"))
                starts.append(len(masks) + len(words) * own_level)
                masks += _mask_rows(binding, used, nodes, word_count)[:, words].ravel().tolist()
            rows += np.transpose(starts).tolist()
        ring = {"start": sum(each["size"] for each in channels)}
        ring["size"] = ring_size(max(binding.lag for binding in users) + 1)
        channels.append(
            signal._asdict() | ring | {"depth": depth, "thresholds_at": len(thresholds)}
        )
        thresholds += shared
    # The proof knows only the ranges of the indices, so it may look past what is ever read.
    most_levels = max((1 << channel["depth"] for channel in channels), default=0)
    thresholds.append(0)
    rows += [[0] * len(sets)] * most_levels
    masks += [0] * word_count
    constants = {"channels": channels, "bindings": bindings, "words": word_count}
    return constants, {
        "thresholds": np.array(thresholds, np.int32),
        "rows": np.array(rows, np.uint16 if len(masks) < 1 << 16 else np.int32).ravel(),
        "masks": np.array(masks, np.uint32),
    }


def _narrowed(weights: NDArray[np.float64], errors: Errors) -> tuple[NDArray[Any], int]:
    """The weights, horizon by set by dimension, filling a narrow type, and their unit."""
    count = max(weights.shape[2], 1)
    limit = (1 << 29) // count
    weights = np.clip(np.ldexp(weights, levels.WEIGHT_BITS), -limit, limit)
    largest = np.abs(weights).max(initial=1)
    # Rounding adds a twelfth of a squared step for each set bit; about an eighth of them are set.
    step = np.ldexp(largest / np.iinfo(np.int8).max, -levels.WEIGHT_BITS)
    is_fine = step**2 / 12 * count / 8 <= ROUNDING_SHARE * errors.square.min()
    # The errors are those of all sets together, and one set's may be far smaller.
    kind = np.int8 if is_fine and weights.shape[1] == 1 else np.int16
    unit = int(np.ceil(largest / np.iinfo(kind).max))
    return np.rint(weights / unit).astype(kind), unit


def _far_terms(
    terms: Sequence[Term], weights: NDArray[np.float64]
) -> tuple[NDArray[np.int16], int]:
    """Weights for the terms' features, and their fractional bits."""
    weights = np.ldexp(weights, [term.shift for term in terms])
    most = np.iinfo(np.int16).max
    bits = int(np.clip(np.log2(most / np.abs(weights).max(initial=1)), 0, 15))
    return np.clip(np.rint(np.ldexp(weights, bits)), -most, most).astype(np.int16).ravel(), bits


def quantize(
    recipes: Recipe | Sequence[Recipe],
    blueprint: Blueprint,
    errors: Errors,
    guard: Guard = Guard(),  # noqa: B008 (immutable)
    learner: Learner = Learner(),  # noqa: B008
    warm_up: int = 0,
    term_bits: int | None = None,
    term_copies: int = 2,
) -> Model:
    """One recipe for all series, or one for each. A recipe's first rows of weights are for the
    near steps, and the rest for far anchors."""
    near, steps = blueprint.near, len(blueprint.steps)
    sets = [recipes] if isinstance(recipes, Recipe) else recipes
    if len(sets) > 1:
        sets = _on_common_terms(sets, steps)
    terms, orders = sets[0].terms, [_word_order(recipe.nodes) for recipe in sets]
    constants, tables = _encoder(
        [[recipe.nodes[at] for at in order] for recipe, order in zip(sets, orders, strict=True)]
    )
    constants["weight_sets"] = len(sets)
    sharers = len(blueprint.scales) // len(sets)
    constants["pooled_bits"] = ((sharers - 1) // ROUND_WORTH).bit_length()
    constants["terms"] = [
        term.signal._asdict() | {"low": term.low, "high": term.high, "shift": term.shift}
        for term in terms
    ]
    # All three are by step, and then by set.
    shares = np.zeros((near, len(sets)))
    weights = np.stack([recipe.term_weights for recipe in sets], axis=1)
    bit_weights = np.zeros((steps, len(sets), 32 * constants["words"]))
    for own, (recipe, order) in enumerate(zip(sets, orders, strict=True)):
        bit_weights[: len(recipe.node_weights), own, : len(order)] = recipe.node_weights[:, order]
        if recipe.rhythm_weights is not None:
            shares[:, own] = np.rint(np.ldexp(recipe.rhythm_weights, levels.RHYTHM_BITS))
    constants["follows_rhythm"] = any(recipe.rhythm_weights is not None for recipe in sets)
    if constants["follows_rhythm"]:
        tables["rhythm_weights"] = shares.astype(np.int16).ravel()
    narrow, constants["bit_unit"] = _narrowed(bit_weights[:near], errors)
    tables["bit_weights"] = narrow.swapaxes(1, 2).ravel()
    if blueprint.outlook.has_hints:
        narrow, constants["far_unit"] = _narrowed(bit_weights[near:], errors)
        tables["far_bit_weights"] = narrow.ravel()
        tables["far_term_weights"], constants["far_bits"] = _far_terms(terms, weights[near:])
    near_weights = weights[:near].reshape(-1, len(terms))
    if term_bits is None:
        term_bits = term_bits_for(terms, near_weights)
    constants["term_bits"], constants["term_copies"] = term_bits, term_copies
    term_weights = np.rint(np.ldexp(near_weights.T, term_bits)).astype(np.int32)
    tables["term_weights"] = np.repeat(term_weights.ravel(), term_copies)
    if term_copies > 1:
        tables["term_checks"] = np.bitwise_xor.reduce(term_weights)
    # Forecasts made h steps ahead share their errors with their neighbours, so each tells less.
    variances = np.outer(learner, 1 / np.arange(1, near + 1) ** 1.5)
    variances = np.clip(np.ldexp(variances, levels.VARIANCE_BITS), 1, levels.VARIANCE_MAX)
    tables["learner"] = np.rint(variances).astype(np.int32).ravel()
    model = blueprint.model(
        "levels",
        constants,
        tables,
        [term.signal for term in terms] + [b.channel for recipe in sets for b in recipe.bindings],
        errors,
        guard,
        warm_up=warm_up,
        longest_ring=max((channel["size"] for channel in constants["channels"]), default=1),
    )
    start = tables["learner"].reshape(len(learner), -1)[levels.START_VARIANCE]
    for cells in ("term_cells", "bit_cells"):
        by_horizon = model.program.view(model.state, cells, "variance")
        by_horizon[:] = np.tile(np.repeat(start, len(by_horizon) // near // len(sets)), len(sets))
    return model
