"""Proposing dimensions: the nodes of small boosted trees, fitted to what the linear term leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hdcast.training.examples import Examples
from hdcast.training.levels import candidates
from hdcast.training.levels.candidates import MOST_LEVELS
from hdcast.training.levels.recipe import Binding, Node, Test

LEAST_LEAVES, MOST_LEAVES = 8, 20
RATE = 0.1  # low, so that the trees propose many variants to choose among
SAMPLED_SHARE = 0.7
MOST_SAMPLED = 14_000
# A split must be that much better if it needs a new input, or a new row of masks for one in use.
NEW_INPUT_DISCOUNT, NEW_CUT_DISCOUNT = 0.4, 0.75


@dataclass
class _Leaf:
    node: Node
    rows: NDArray[np.intp]  # the sampled examples in it
    histogram: NDArray[Any]  # input by level: the sum of the residuals and their count
    gain: float = 0.0
    split: tuple[int, int] = (0, 0)  # the input, and the last level on the low side


class Forest:
    def __init__(self, examples: Examples, bindings: list[Binding], seed: int) -> None:
        self.bindings = bindings
        self.random = np.random.default_rng(seed)
        channels = dict.fromkeys(binding.channel for binding in bindings)
        self.cuts = {channel: candidates.thresholds(examples, channel) for channel in channels}
        self.levels = np.array(
            [np.searchsorted(self.cuts[b.channel], examples.signal(*b), "right") for b in bindings],
            np.uint8,
        )
        starts = MOST_LEVELS * np.arange(len(bindings), dtype=np.int32)
        self.bins = np.ascontiguousarray(self.levels.T + starts)  # example by input
        self.discount = np.full((len(bindings), MOST_LEVELS), NEW_INPUT_DISCOUNT, np.float32)
        self.most_leaves = np.clip(len(examples) ** 0.5 // 2.5, LEAST_LEAVES, MOST_LEAVES)
        self.least_leaf = int(np.clip(len(examples) // 400, 3, 15))

    def _histogram(self, rows: NDArray[np.intp], residuals: NDArray[Any]) -> NDArray[Any]:
        """As complex numbers, one product gives both the sums and the counts."""
        bins, inputs = self.bins.take(rows, axis=0).ravel(), len(self.bindings)
        ends = np.arange(0, len(bins) + 1, inputs, dtype=np.int32)
        shape = MOST_LEVELS * inputs, len(rows)
        one_hot = sparse.csc_array((np.ones(len(bins), np.complex64), bins, ends), shape)
        sums = one_hot @ (residuals.take(rows) + np.complex64(1j))
        return sums.reshape(-1, MOST_LEVELS).cumsum(1)

    def _scored(self, leaf: _Leaf, weights: NDArray[Any]) -> _Leaf:
        low, whole = leaf.histogram, leaf.histogram[0, -1]
        high = whole - low
        gains = low.real**2 / (low.imag + 3) + high.real**2 / (high.imag + 3)
        gains -= whole.real**2 / (whole.imag + 3)
        gains *= weights * (np.minimum(low.imag, high.imag) >= self.least_leaf)
        leaf.split = divmod(int(gains.argmax()), MOST_LEVELS)
        leaf.gain = float(gains[leaf.split])
        return leaf

    def grow_tree(self, residuals: NDArray[Any], horizon: int) -> list[Node]:
        """Return the smaller child of each split, and take part of the tree off `residuals`."""
        count = len(residuals)
        sampled = self.random.random(count) < min(SAMPLED_SHARE, MOST_SAMPLED / count)
        aim, rows = np.ascontiguousarray(residuals[:, horizon]), np.flatnonzero(sampled)
        weights = self.discount * self.random.uniform(0.5, 1, (len(self.bindings), 1)).astype(
            np.float32
        )
        leaves = [self._scored(_Leaf((), rows, self._histogram(rows, aim)), weights)]
        members: dict[Node, NDArray[np.intp]] = {(): np.arange(count)}
        nodes = []
        while len(leaves) < self.most_leaves:
            leaf = max(leaves, key=lambda each: each.gain)
            if leaf.gain <= 0:
                break
            index, level = leaf.split
            binding, levels = self.bindings[index], self.levels[index]
            self.discount[index] = np.maximum(self.discount[index], NEW_CUT_DISCOUNT)
            self.discount[index, level] = 1
            threshold = int(self.cuts[binding.channel][level])
            is_high = levels.take(leaf.rows) > level
            small_is_high = bool(2 * is_high.sum() < len(is_high))
            small = self._histogram(leaf.rows.compress(is_high == small_is_high), aim)
            leaves = [each for each in leaves if each is not leaf]
            inside = members.pop(leaf.node)
            inside_is_high = levels.take(inside) > level
            for reached, histogram in (
                (small_is_high, small),
                (not small_is_high, leaf.histogram - small),
            ):
                node = _narrowed(leaf.node, Test(binding, threshold, reached))
                child = _Leaf(node, leaf.rows.compress(is_high == reached), histogram)
                leaves.append(self._scored(child, weights))
                members[node] = inside.compress(inside_is_high == reached)
            nodes.append(leaves[-2].node)
        for inside in members.values():
            part = residuals.take(inside, axis=0)
            residuals[inside] = part - RATE * part.mean(0)
        return nodes


def _narrowed(node: Node, test: Test) -> Node:
    """A node with one more test, and without those that it makes needless."""
    kept = (t for t in node if (t.binding, t.reached) != (test.binding, test.reached))
    return tuple(sorted([*kept, test]))


def propose_nodes(examples: Examples, residuals: NDArray[Any], count: int, seed: int) -> list[Node]:
    """Up to `count` distinct nodes. `residuals` is example by horizon."""
    bindings = candidates.bindings(examples)
    if not bindings or not count:
        return []
    forest = Forest(examples, bindings, seed)
    residuals = (residuals / (residuals.std(0) + 1e-9)).astype(np.float32)
    horizons = residuals.shape[1]
    nodes: dict[Node, None] = {}
    for tree in range(count // 3 + 1):
        # The next step matters most, so it gets every third tree.
        horizon = 0 if tree % 3 == 0 else int(forest.random.integers(horizons))
        nodes |= dict.fromkeys(forest.grow_tree(residuals, horizon))
        if len(nodes) >= count:
            break
    return list(nodes)[:count]
