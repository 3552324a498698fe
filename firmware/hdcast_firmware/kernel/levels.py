"""The default core: a linear term, the level encoder, and a Kalman filter on their weights.

The trained weights are tables and never change. The filter learns corrections to them, which
count only while they help and are dropped once they clearly hurt.

A few unlike series each have their own masks, weights and corrections. Otherwise series share
them, and as they often share their surprises too, a round of readings counts as only a few.

No flipped bit in a weight does lasting harm. A dimension's trained weight fills a narrow type, so
a flip cannot make it larger than the largest. The terms' are checked, and have a spare copy. A
correction fills the top of its word, so every pattern of bits is one that the proof covers.
"""

from collections.abc import Sequence
from typing import Protocol

from hdcast_firmware.kernel.frame import SCORE_MAX, SPREAD_BITS, Ring, Signal
from hdcast_firmware.kernel.history import (
    past_reading,
    place,
    read,
    recall,
    remember,
    set_estimate,
)
from hdcast_firmware.kernel.language import (
    INT_MAX,
    INT_MIN,
    PACKED,
    Array,
    Field,
    Lane,
    clamp,
    ints,
    larger,
    magnitude,
    reciprocal,
    set_bits,
    shift_to_nearest,
    smaller,
    unrolled,
)
from hdcast_firmware.kernel.outlook.state import Outlook
from hdcast_firmware.kernel.rhythm.learning import usual_move
from hdcast_firmware.kernel.rhythm.state import swing
from hdcast_firmware.kernel.tracking import ERROR_MAX, margin, saving, usual_error

FEATURE_BITS = 6  # a term's feature is Q6, scaled so that its usual size is about 1
FEATURE_MAX = 511
WEIGHT_BITS = 6  # the bits' weights are added up as Q6 readings
CORRECTION_BITS = 17  # a term's stored correction is Q17 readings
CORRECTION_LIMIT = 1 << 30  # of half a stored correction
VARIANCE_BITS = 24  # variances are Q24 multiples of the measurement noise
VARIANCE_MAX = (1 << 20) - 1
RHYTHM_BITS = 8  # of `rhythm_weights`
OFFSET_LIMIT = 1 << 25
MOST_FINER_BENEFIT = 5  # bits that `benefit` has room for beyond Q4

# Rows of the table `learner`, which has a column for each horizon. All are Q24 variances.
START_VARIANCE, STEADY_NOISE, DRIFT_NOISE = range(3)


class Term(Signal, Protocol):
    """A signal in the linear term, saturated to `low`..`high`. Its feature drops `shift` bits."""

    low: int
    high: int
    shift: int


class Channel(Signal, Ring, Protocol):
    """A signal cut into levels by 2**depth - 1 thresholds, with a ring of its past levels."""

    depth: int
    thresholds_at: int


class Binding(Protocol):
    """A channel's level `lag` steps ago picks a row of masks, one for each of `words`."""

    channel: int
    lag: int
    rows_at: int
    words: Sequence[int]


class Levels(Outlook, Protocol):
    # Constants
    terms: Sequence[Term]
    term_bits: int  # the fractional bits of `term_weights`
    term_copies: int  # 2 if each of `term_weights` is followed by a spare
    bit_unit: int  # a step of `bit_weights`, in Q6 readings
    channels: Sequence[Channel]
    bindings: Sequence[Binding]
    words: int
    weight_sets: int  # 1, or one for each series: see `own`
    pooled_bits: int  # a reading counts for 2**-pooled_bits of one, where series share corrections
    follows_rhythm: bool
    far_bits: int  # the fractional bits of `far_term_weights`
    far_unit: int  # a step of `far_bit_weights`, in Q6 readings
    # Tables
    rhythm_weights: Array  # by near step: how much of the rhythm's change to expect, Q8
    far_term_weights: Array  # by anchor after the first, then by term's feature
    far_bit_weights: Array
    term_weights: Array  # by term, then by horizon, then by set, then by copy
    term_checks: Array  # by horizon, if there are spares: the XOR of the terms' weights
    bit_weights: Array
    thresholds: Array
    rows: Array
    masks: Array
    learner: Array
    # State: see `fields`
    sums: Array
    correction: int
    bit_variance: int
    merits: Array
    term_cells: Array
    bit_cells: Array
    features: Array
    queries: Array
    levels: Array


def finer_bits(words: int) -> int:
    """The bits' corrections have this many more fractional bits, and so a narrower range.

    They add up within 2**29. And one that flips is at most half a large move out, which matters
    where a rare dimension shows it long afterwards.
    """
    return max((max(words, 1) - 1).bit_length() - 4, 2)


def finer_benefit(m: Levels) -> int:
    """A mean over more readings needs more fractional bits."""
    return min(m.pooled_bits, MOST_FINER_BENEFIT)


def own(m: Levels, index: int) -> int:
    """Where the series' entry is, in a table whose entries come in turn for each weight set."""
    return index * m.weight_sets + m.selected if m.weight_sets > 1 else index


def fields(m: Levels) -> list[Field]:
    apart = m.weight_sets > 1

    def cells(name: str, count: int) -> Field:
        lanes = (Lane("weight", INT_MIN, INT_MAX), Lane("variance", 0, VARIANCE_MAX))
        meaning = "corrections, Q17 or finer, and their variances, Q24"
        return Field(name, lanes, meaning, m.near * count, per_series=apart)

    offset = ints(-OFFSET_LIMIT, OFFSET_LIMIT - 1)
    sums = tuple(offset[0]._replace(name=name) for name in ("trained", "correction"))
    most = 1 << (24 + finer_benefit(m))
    merit = (Lane("lead", -SCORE_MAX, SCORE_MAX), Lane("benefit", -most, most - 1))
    feature = ints(-FEATURE_MAX - 1, FEATURE_MAX)
    level = ints(0, max(((1 << channel.depth) - 1 for channel in m.channels), default=0))
    levels = sum(channel.size for channel in m.channels)
    return [
        Field("correction", offset, "the corrections' sum for the query last weighed"),
        Field("bit_variance", ints(0, (1 << 28) - 1), "its set bits' variances, Q20"),
        Field("merits", merit, "by horizon: what the corrections save", m.near, per_series=apart),
        Field("sums", sums, "each forecast's two parts", m.pending * m.near, per_series=True),
        Field("features", feature, "the terms, Q6", m.pending * len(m.terms), per_series=True),
        Field("queries", PACKED, "the hypervectors", m.pending * m.words, per_series=True),
        cells("term_cells", len(m.terms)),
        cells("bit_cells", 32 * m.words),
        Field("levels", level, "a ring for each channel", levels, per_series=True),
    ]


def predict(m: Levels) -> None:
    newest = m.newest if m.forecasts else 0
    encode(m, newest)
    values = [clamp(read(m, term, newest), term.low, term.high) for term in m.terms]
    features = features_at(m, 0)
    for index, term in enumerate(m.terms):
        features[index] = values[index] >> term.shift
    for ahead in range(m.near):
        weights = sound_weights(m, ahead)
        linear = 1 << m.term_bits >> 1
        for index, value in enumerate(values):
            linear += value * weights[index * term_stride(m)]
        bits = weigh(m, ahead, 0)
        trained = trained_move(m, ahead, linear, bits)
        sums = m.sums[place(m, m.pending, 0) * m.near + ahead]
        sums.trained = trained
        sums.correction = m.correction
        if m.merits[ahead].lead > 0:
            trained += m.correction
        set_estimate(m, ahead, newest + trained)
    if m.anchors and m.has_hints:
        set_hints(m)


def trained_move(m: Levels, ahead: int, linear: int, bits: int) -> int:
    """From the weighted sums of the terms and of the dimensions."""
    trained = (linear >> m.term_bits) + shift_to_nearest(bits * m.bit_unit, WEIGHT_BITS)
    if m.follows_rhythm:
        share = m.rhythm_weights[own(m, ahead)]
        trained += shift_to_nearest(usual_move(m, ahead) * share, RHYTHM_BITS)
    return clamp(trained, -OFFSET_LIMIT, OFFSET_LIMIT - 1)


def set_hints(m: Levels) -> None:
    """What the log showed that the outlook misses at each far anchor."""
    features = features_at(m, 0)
    query = query_at(m, 0)
    for far in range(m.anchors - 1):
        weights = m.far_term_weights[own(m, far) * len(m.terms) :]
        linear = 0
        for index in range(len(m.terms)):
            linear += features[index] * weights[index]
        bits = 0
        for word in range(m.words):
            first = (own(m, far) * m.words + word) * 32
            for bit in set_bits(query[word]):
                bits += m.far_bit_weights[first + bit]
        m.hints[far + 1] = swing((linear >> m.far_bits) + (bits * m.far_unit >> WEIGHT_BITS))


def term_stride(m: Levels) -> int:
    return m.near * m.weight_sets * m.term_copies


def sound_weights(m: Levels, ahead: int) -> Array:
    """The terms' trained weights or, if a bit of them has flipped, their spares."""
    first = own(m, ahead) * m.term_copies
    weights = m.term_weights[first:]
    copy = 0
    if m.term_copies > 1:
        damage = m.term_checks[own(m, ahead)]
        for index in unrolled(len(m.terms)):
            damage ^= weights[index * term_stride(m)]
        if damage:
            copy = 1
    return weights[copy:]


def features_at(m: Levels, lag: int) -> Array:
    return m.features[place(m, m.pending, lag) * len(m.terms) :]


def query_at(m: Levels, lag: int) -> Array:
    return m.queries[place(m, m.pending, lag) * m.words :]


def level_of(m: Levels, channel: Channel, value: int) -> int:
    """How many of the channel's thresholds `value` has reached."""
    level = 0
    for halving in range(channel.depth):
        half = (1 << channel.depth >> 1) >> halving
        if m.thresholds[((half - 1) | level) + channel.thresholds_at] <= value:
            level |= half
    return level


def mask_row(m: Levels, binding: Binding) -> Array:
    level = recall(m, m.levels, m.channels[binding.channel], binding.lag)
    return m.masks[m.rows[own(m, level + binding.rows_at)] :]


def encode(m: Levels, newest: int) -> None:
    """Bind the inputs' hypervectors: one AND settles 32 dimensions."""
    for channel in m.channels:
        level = level_of(m, channel, read(m, channel, newest))
        remember(m, m.levels, channel, level)
    rows = [mask_row(m, binding) for binding in m.bindings]
    query = query_at(m, 0)
    for word in unrolled(m.words):
        users = users_of(word, m.bindings)
        bits = rows[users[0][0]][users[0][1]]
        for binding_index, column in users[1:]:
            bits &= rows[binding_index][column]
        query[word] = bits


def users_of(word: int, bindings: Sequence[Binding]) -> list[tuple[int, int]]:
    """The bindings that have a mask for `word`, and where in their rows it is."""
    return [(index, b.words.index(word)) for index, b in enumerate(bindings) if word in b.words]


def weigh(m: Levels, ahead: int, lag: int) -> int:
    """Sum the corrections for the query of `lag` steps ago. Return its bits' trained weights."""
    features = features_at(m, lag)
    cells = m.term_cells[ahead * len(m.terms) :]
    correction = 1 << (WEIGHT_BITS - 1)
    for index in unrolled(len(m.terms)):
        correction += (cells[index].weight >> CORRECTION_BITS) * features[index]
    query = query_at(m, lag)
    trained = 0
    variance = 0
    for word in range(m.words):
        first = (ahead * m.words + word) * 32
        for bit in set_bits(query[word]):
            dimension = first + bit
            trained += m.bit_weights[own(m, dimension)]
            cell = m.bit_cells[dimension]
            correction += cell.weight >> (CORRECTION_BITS + finer_bits(m.words) - WEIGHT_BITS)
            variance += cell.variance >> 4  # Q24 to Q20
    m.correction = correction >> WEIGHT_BITS
    m.bit_variance = variance
    return trained


def learn(m: Levels, ahead: int, reading: int) -> None:
    sums = m.sums[place(m, m.pending, ahead) * m.near + ahead]
    trained_error = reading - sums.trained
    if m.forecasts:
        trained_error -= past_reading(m, ahead)
    error = trained_error - sums.correction
    merit = m.merits[ahead]
    most = margin(m, ahead)
    lead = smaller(pooled(m, saving(error, trained_error)) + merit.lead, most)
    if lead < -most:
        forget(m, ahead)
        return
    merit.lead = clamp(lead, -SCORE_MAX, SCORE_MAX)
    # Corrections that take much off the error mean that the world has moved: keep moving with it.
    saved = clamp(magnitude(trained_error) - magnitude(error), -(1 << 19), (1 << 19) - 1)
    benefit = merit.benefit
    finer = finer_benefit(m)
    # A moving mean over 64 readings.
    benefit += pooled(m, ((saved << (SPREAD_BITS + finer)) - benefit) >> 6)
    merit.benefit = clamp(benefit, -(1 << (24 + finer)), (1 << (24 + finer)) - 1)
    noise = m.learner[STEADY_NOISE * m.near + ahead]
    # A mean over many series is held against their usual error, and not that of a calm one.
    spread = m.usual_spread[ahead] if m.pooled_bits else m.tracks[ahead].spread
    if benefit >> finer > spread >> 3:  # an eighth of the usual error
        noise = m.learner[DRIFT_NOISE * m.near + ahead]
    if m.near > 1 or m.series_count > 1:
        weigh(m, ahead, ahead)  # other queries have been weighed, and learned from, since
        error = trained_error - m.correction
    # One wild reading moves the weights no more than eight usual errors would.
    bound = usual_error(m, ahead) * 8 + 8
    error = clamp(larger(smaller(error, bound), -bound), -ERROR_MAX - 1, ERROR_MAX)
    kalman_update(m, ahead, error, noise)


def pooled(m: Levels, evidence: int) -> int:
    return shift_to_nearest(evidence, m.pooled_bits) if m.pooled_bits else evidence


def kalman_update(m: Levels, ahead: int, error: int, noise: int) -> None:
    features = features_at(m, ahead)
    cells = m.term_cells[ahead * len(m.terms) :]
    # A pull is a variance times its feature, Q16.
    uncertainty = (1 << 22) + (1 << 7)  # Q22: the noise, and half of a Q14 unit
    for index in range(len(m.terms)):
        feature = features[index]
        uncertainty += (feature * cells[index].variance >> 14) * feature  # Q30 to Q16, then Q22
    inverse = reciprocal((uncertainty >> 8) + (m.bit_variance >> 6))  # Q22 and Q20 to Q14
    stride = shift_to_nearest(error * inverse, 14 + m.pooled_bits)  # in readings
    for index in range(len(m.terms)):
        term = cells[index]
        pull = features[index] * term.variance >> 14  # Q30 to Q16
        correct(term, pull, stride, inverse, noise)
    stride = clamp(stride << finer_bits(m.words), -(1 << 17), (1 << 17) - 1)
    query = query_at(m, ahead)
    for word in range(m.words):
        first = (ahead * m.words + word) * 32
        for bit in set_bits(query[word]):
            cell = m.bit_cells[first + bit]
            correct(cell, cell.variance >> 8, stride, inverse, noise)  # a feature of 1: Q24 to Q16


class Cell(Protocol):
    weight: int
    variance: int


def correct(cell: Cell, pull: int, stride: int, inverse: int, noise: int) -> None:
    half = (cell.weight >> 1) + pull * stride  # Q16, which leaves room for the sum
    cell.weight = clamp(half, -CORRECTION_LIMIT, CORRECTION_LIMIT - 1) << 1
    explained = (pull * inverse >> 14) * pull >> 8  # Q30 to Q16, then Q32 to Q24
    cell.variance = clamp(cell.variance - explained + noise, 0, VARIANCE_MAX)


def forget(m: Levels, ahead: int) -> None:
    """Go back to the trained weights."""
    m.merits[ahead].lead = 0
    m.merits[ahead].benefit = 0
    for cells, count in ((m.term_cells, len(m.terms)), (m.bit_cells, 32 * m.words)):
        for index in range(count):
            cell = cells[ahead * count + index]
            cell.weight = 0
            cell.variance = m.learner[START_VARIANCE * m.near + ahead]
