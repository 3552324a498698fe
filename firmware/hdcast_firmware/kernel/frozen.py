"""Quicker forms of the default core's step, for code that only predicts. They give the same bits.

A dimension is a node of a tree. With no correction to learn for it, the trees' own comparisons
find the few dimensions that are set sooner than masks do. The generator calls each function of
`REPLACEMENTS` in place of its key, except from this module.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from hdcast_firmware.kernel import history, levels, step, tracking
from hdcast_firmware.kernel.frame import TARGET, Ring
from hdcast_firmware.kernel.language import Array, clamp


class Split(Protocol):
    """A test of a channel's value `lag` steps ago."""

    channel: int
    lag: int
    threshold: int
    below: "Branch"
    reached: "Branch"


class Branch(Protocol):
    """The weights of the nodes that end here, summed, and the tests that lead to the others."""

    weight: int
    splits: Sequence[Split]


class MirroredRing(Ring, Protocol):
    """With 2 `copies`, one follows the other, so that no lag wraps around."""

    copies: int


class Frozen(levels.Levels, Protocol):
    forest: Branch
    channels: Sequence[Any]  # each is a `levels.Channel` and a `MirroredRing`
    rings: Sequence[MirroredRing]
    signals: Array  # in place of `levels`: the values that they were cut from


def recall(m: Frozen, values: Array, ring: MirroredRing, lag: int) -> int:
    if ring.copies == 1:
        return history.recall(m, values, ring, lag)
    return values[history.place(m, ring.size, 0) + ring.start + (lag & ring.size - 1)]


def remember(m: Frozen, values: Array, ring: MirroredRing, value: int) -> None:
    history.remember(m, values, ring, value)
    if ring.copies > 1:
        history.remember(m, values[ring.size :], ring, value)


def mend(m: Frozen, count: int, value: int) -> None:
    history.mend(m, count, value)
    ring = m.rings[TARGET]
    if ring.copies > 1:
        for position in range(ring.size):
            m.history[position + ring.start + ring.size] = m.history[position + ring.start]


def remember_signals(m: Frozen) -> None:
    newest = m.newest if m.forecasts else 0
    for channel in m.channels:
        remember(m, m.signals, channel, history.read(m, channel, newest))


def tested(m: Frozen, split: Split, rings: Sequence[Array]) -> int:
    channel = m.channels[split.channel]
    if channel.copies == 1:
        return history.recall(m, m.signals, channel, split.lag)
    return rings[split.channel][split.lag]


def descend(m: Frozen, branch: Branch, rings: Sequence[Array], total: int) -> int:
    total += branch.weight
    for split in branch.splits:
        if tested(m, split, rings) < split.threshold:
            total = descend(m, split.below, rings, total)
        else:
            total = descend(m, split.reached, rings, total)
    return total


def newest_first(m: Frozen, values: Array, ring: MirroredRing) -> Array:
    return values[history.place(m, ring.size, 0) + ring.start :]


def weigh(m: Frozen) -> int:
    """The trained weights of the dimensions that are set."""
    rings = [newest_first(m, m.signals, channel) for channel in m.channels]
    return descend(m, m.forest, rings, 0)


def add_terms(m: Frozen) -> int:
    newest = m.newest
    target = m.rings[TARGET]
    past = newest_first(m, m.history, target)
    weights = levels.sound_weights(m, 0)
    linear = 1 << m.term_bits >> 1
    for index, term in enumerate(m.terms):
        weight = weights[index * levels.term_stride(m)]
        if term.source == TARGET and term.minus_lag == 0 and target.copies > 1:
            linear += clamp(past[term.lag] - newest, term.low, term.high) * weight
        else:
            linear += clamp(history.read(m, term, newest), term.low, term.high) * weight
    return linear


def predict(m: Frozen) -> None:
    linear = add_terms(m)
    bits = weigh(m)
    history.set_estimate(m, 0, m.newest + levels.trained_move(m, 0, linear, bits))


def assume_trained_scale(m: Frozen) -> None:
    m.zoom_in = 0
    m.zoom_out = 0
    m.origin = 0


def assume_calm(m: Frozen) -> None:
    m.replaced = 0
    m.doubted = 0
    m.age = m.warm_up + m.near


def advance(m: Frozen, is_live: int) -> None:
    """Most steps follow an ordinary reading, on the trained scale, and get code of their own."""
    if not m.zoom_in | m.zoom_out | m.origin | m.replaced | m.doubted and m.age > m.warm_up:
        assume_trained_scale(m)
        assume_calm(m)
        step.advance(m, is_live)
    else:
        step.advance(m, is_live)
    if m.age:
        predict(m)


def publish_forecasts(m: Frozen) -> None:
    if not m.zoom_in | m.zoom_out | m.origin:
        assume_trained_scale(m)
        tracking.publish_forecasts(m)
    else:
        tracking.publish_forecasts(m)


# Their stores change nothing. They tell the generator what holds, and it then leaves them out.
ASSUMPTIONS = (assume_trained_scale, assume_calm)
REPLACEMENTS: dict[Callable[..., Any], Callable[..., Any]] = {
    history.recall: recall,
    history.remember: remember,
    history.mend: mend,
    levels.predict: remember_signals,  # the rest follows `advance`, so that its code is there once
    step.advance: advance,
    tracking.publish_forecasts: publish_forecasts,
}
