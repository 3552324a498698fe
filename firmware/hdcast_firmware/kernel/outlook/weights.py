"""Recursive least squares on an anchor's few terms, with no division and no way to diverge.

It keeps the sums of the features' products, and each weight's pull: what the past errors still ask
of it. Weights take turns to move by a power of two, so an inexact sum only changes the pace.
"""

from hdcast_firmware.kernel.language import Array, clamp, magnitude, wrapped
from hdcast_firmware.kernel.outlook.state import (
    MOST_ROWS,
    PAIRS,
    STORED_BITS,
    SUM_LIMIT,
    TERMS,
    WEIGHT_BITS,
    WEIGHT_LIMIT,
    Outlook,
)

PRODUCT_BITS = 4  # dropped from each product
RIDGE = 20 * 48 * 48 >> PRODUCT_BITS  # twenty rows of features as large as the error
FEWEST_ROWS = 64
BAD_LOSS = 48 * 48  # a usual squared error
TURNS = 4  # weights that move for each row
MOST_HALVINGS = 10  # a finer move would cost less than its rounding, and never end


def summed(value: int) -> int:
    return clamp(value, -SUM_LIMIT, SUM_LIMIT - 1)


def add_row(m: Outlook, anchor: int, features: Array, error: int) -> None:
    weights = m.anchor_weights[anchor * TERMS :]
    gram = m.gram[anchor * PAIRS :]
    for term in range(TERMS):
        feature = features[term]
        weights[term].pull = summed(weights[term].pull + ((feature * error + 8) >> PRODUCT_BITS))
        row = gram[m.row_starts[term] :]
        for other in range(TERMS):
            row[other] = summed(row[other] + ((feature * features[other] + 8) >> PRODUCT_BITS))
            if other == term:
                break
    tally = m.tallies[anchor]
    rows = tally.rows + 1
    for _ in range(TURNS):
        term = wrapped(tally.turn + 1, TERMS)
        tally.turn = term
        places = m.pair_places[term * TERMS :]
        move_weight(weights, gram, places, term, gram[places[term]] + RIDGE)
    # Weights that lose badly to the last value rest on rows that no longer hold, or are damaged.
    if rows >= MOST_ROWS or (rows >= FEWEST_ROWS and m.posts[anchor].lead < -BAD_LOSS):
        rows >>= 1
        for pair in range(PAIRS):
            gram[pair] >>= 1
        for index in range(TERMS):
            weights[index].pull >>= 1
    tally.rows = clamp(rows, 0, MOST_ROWS)


def move_weight(weights: Array, gram: Array, places: Array, term: int, resistance: int) -> None:
    """By the largest power of two, up to a half, that its pull pays for at least two thirds of."""
    pull = weights[term].pull
    strength = magnitude(pull)
    strength += strength >> 1  # three halves
    halvings = 0
    for tried in range(MOST_HALVINGS):
        resistance >>= 1
        if strength > resistance:
            halvings = tried + 1
            break
    if halvings:
        way = (pull >> 31) | 1  # its sign
        weight = (weights[term].weight >> STORED_BITS) + ((1 << WEIGHT_BITS) >> halvings) * way
        if weight >= -WEIGHT_LIMIT and weight < WEIGHT_LIMIT:
            weights[term].weight = weight << STORED_BITS
            weights[term].pull = summed(pull - (RIDGE >> halvings) * way)
            half = 1 << halvings >> 1
            for other in range(TERMS):
                paid = ((gram[places[other]] + half) >> halvings) * way
                weights[other].pull = summed(weights[other].pull - paid)
