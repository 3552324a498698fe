"""Ordering terms and dimensions by the error that they save for what they cost on the board."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from hdcast.model.limits import MAX_TERMS
from hdcast.training.blueprint import ring_size
from hdcast.training.examples import Examples
from hdcast.training.levels.recipe import Node, Recipe, Term

Floats = NDArray[np.float64]

# What each part costs, roughly, as viper cycles for a learning step plus bytes of RAM.
TERM_COST, SET_BIT_COST, DIMENSION_COST = 450, 260, 40
BINDING_COST, CHANNEL_COST = 250, 600
RING_COST, FREE_RING = 6, 32  # a word; a long ring also delays learning after each restart
TERM_PENALTY_SHARE = 0.05  # a term spans all examples, so it needs less shrinking than a node
# What a useless feature seems to save, in squared errors. A node is the best of many splits.
TERM_FALSE_GAIN, NODE_FALSE_GAIN = 1.0, 20.0
LEADING_TERMS = 10  # far ahead, nodes fit single events well enough to crowd out sound terms
BLOCK = 4096


@dataclass(frozen=True)
class Pool:
    """Candidate features: terms, each divided by its size, then nodes."""

    terms: list[Term]
    sizes: Floats
    nodes: list[Node]

    def __len__(self) -> int:
        return len(self.terms) + len(self.nodes)

    def penalties(self, penalty: float) -> Floats:
        shares = np.ones(len(self))
        shares[: len(self.terms)] = TERM_PENALTY_SHARE
        shares[0] = 1e-3
        return penalty * shares

    def recipe(self, chosen: NDArray[np.intp], weights: Floats) -> Recipe:
        is_term = chosen < len(self.terms)
        terms, nodes = chosen[is_term], chosen[~is_term] - len(self.terms)
        return Recipe(
            [self.terms[index] for index in terms],
            weights[is_term].T / self.sizes[terms],
            [self.nodes[index] for index in nodes],
            weights[~is_term].T,
        )


def pool_of(examples: Examples, terms: list[Term]) -> Pool:
    sample = examples.take(slice(None, None, len(examples) // 4096 + 1))
    sizes = np.sqrt((sample.term_matrix(terms) ** 2).mean(1))
    return Pool(terms, np.maximum(sizes, 1), [])


@dataclass(frozen=True)
class Moments:
    """All that least squares needs to know of some examples."""

    gram: Floats
    cross: Floats  # feature by horizon
    energy: Floats  # by horizon
    count: int

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def weights(self, chosen: NDArray[np.intp], penalties: Floats) -> Floats:
        system = self.gram[np.ix_(chosen, chosen)] + np.diag(penalties[chosen])
        return np.asarray(np.linalg.solve(system, self.cross[chosen]), float)


def moments_of(examples: Examples, pool: Pool) -> Moments:
    terms = len(pool.terms)
    dense = np.vstack(
        [examples.term_matrix(pool.terms) / pool.sizes[:, None], examples.targets().T]
    )
    bits = examples.node_matrix(pool.nodes)
    among_bits = np.zeros((len(bits), len(bits)))
    mixed = np.zeros((len(bits), len(dense)))
    for start in range(0, len(examples), BLOCK):
        # Single precision does for a block of bits; the terms, nearly collinear, need double.
        block = bits[:, start : start + BLOCK].astype(np.float32)
        among_bits += block @ block.T
        mixed += block @ dense[:, start : start + BLOCK].T.astype(np.float32)
    among_dense = dense @ dense.T
    return Moments(
        np.block(
            [[among_dense[:terms, :terms], mixed[:, :terms].T], [mixed[:, :terms], among_bits]]
        ),
        np.vstack([among_dense[:terms, terms:], mixed[:, terms:]]),
        np.diag(among_dense)[terms:],
        len(examples),
    )


@dataclass(frozen=True)
class Path:
    """Features in the order chosen. Each start of it is a model."""

    pool: Pool
    order: NDArray[np.intp]
    costs: Floats  # of each start, estimated
    savings: Floats  # of each start: the share of squared error that its terms clearly save


def _upkeep(pool: Pool) -> tuple[NDArray[Any], Floats]:
    """Which of the parts that features share each one needs, and what each of those costs."""

    def ring(name: Any, depth: int) -> tuple[Any, int]:
        size = ring_size(depth + 1)
        return name, RING_COST * size * (size > FREE_RING)

    needs = [[ring(term.signal.source, term.signal.depth)] for term in pool.terms]
    for node in pool.nodes:
        needs.append([])
        for (channel, lag), _, _ in node:
            needs[-1] += [((channel, lag), BINDING_COST), (channel, CHANNEL_COST)]
            needs[-1] += [ring(channel.source, channel.depth), ring(("levels", channel), lag)]
    index = {part: place for place, part in enumerate(dict.fromkeys(chain(*needs)))}
    matrix = np.zeros((len(pool), len(index)))
    for row, parts in zip(matrix, needs, strict=True):
        row[[index[part] for part in parts]] = 1
    return matrix, np.array([cost for _, cost in index], float)


def choose_path(
    pool: Pool, moments: Moments, penalty: float, importance: Floats, first: int, most_nodes: int
) -> Path:
    """Greedy orthogonal least squares, after the `first` terms.

    `importance` weighs the horizons so that a usual squared error is 1.
    """
    terms, horizons = len(pool.terms), len(importance)
    own = np.diag(moments.gram) / moments.count * SET_BIT_COST + DIMENSION_COST
    own[:terms] = TERM_COST
    false_gain = np.where(np.arange(len(pool)) < terms, TERM_FALSE_GAIN, NODE_FALSE_GAIN)
    false_gain /= 1 + np.log(horizons)  # it seldom shows at every horizon at once
    needs, upkeep = _upkeep(pool)
    left = np.diag(moments.gram) + pool.penalties(penalty)
    cross = moments.cross * np.sqrt(importance)
    factor = np.zeros((min(terms, MAX_TERMS) + min(len(pool.nodes), most_nodes), len(pool)))
    is_open = np.ones(len(pool), bool)
    order, costs, savings, nodes = [], [], [], 0
    shared = needs @ upkeep / horizons
    for step in range(len(factor)):
        is_open[terms:] &= nodes < most_nodes
        is_open[:terms] &= step - nodes < MAX_TERMS
        # An input serves many dimensions, so the first to need it bears only part of its cost.
        gains = np.einsum("ij,ij->i", cross, cross) / left
        worth = np.maximum(gains - false_gain, gains * 1e-3) / (own + shared / 4)
        if horizons > 1 and step < min(LEADING_TERMS, terms):
            worth[terms:] = -1
        best = step if step < first else int(np.where(is_open, worth, -1).argmax())
        factor[step] = (moments.gram[best] - factor[:step, best] @ factor[:step]) / np.sqrt(
            left[best]
        )
        cross -= np.outer(factor[step], cross[best] / np.sqrt(left[best]))
        left = np.maximum(left - factor[step] ** 2, 1e-9)
        is_open[best] = False
        order.append(best)
        costs.append(own[best] + shared[best])
        savings.append(max(gains[best] - NODE_FALSE_GAIN, 0) / moments.count if best < terms else 0)
        nodes += best >= terms
        if shared[best]:
            upkeep = upkeep * (1 - needs[best])
            shared = needs @ upkeep / horizons
    return Path(pool, np.array(order, np.intp), np.cumsum(costs), np.cumsum(savings))


def squared_errors(path: Path, fitted: Moments, held_out: Moments, penalty: float) -> Floats:
    """Start of the path by horizon: the sum over `held_out` of a ridge fit's squared errors."""
    square = np.ix_(path.order, path.order)
    system = fitted.gram[square] + np.diag(path.pool.penalties(penalty)[path.order])
    # In the basis that the Cholesky factor gives, a longer start only adds to the weights.
    inverse = linalg.lapack.dtrtri(np.linalg.cholesky(system), lower=1)[0]
    weights = inverse @ fitted.cross[path.order]
    gram = inverse @ held_out.gram[square] @ inverse.T
    overlap = 2 * np.tril(gram, -1) @ weights + np.diag(gram)[:, None] * weights
    added = weights * (overlap - 2 * inverse @ held_out.cross[path.order])
    return np.maximum(held_out.energy + np.cumsum(added, 0), 0)
