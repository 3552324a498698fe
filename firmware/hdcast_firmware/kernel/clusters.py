"""RegHD's clusters: how far each model is trusted for a query, and how the centres move."""

from typing import Protocol

from hdcast_firmware.kernel.language import (
    PACKED,
    Array,
    Field,
    clamp,
    ints,
    magnitude,
    popcount,
    to_bits,
)
from hdcast_firmware.kernel.ratios import ONE, ONE_BITS, fraction, square_root
from hdcast_firmware.kernel.sinusoids import Sinusoids, pack_sign, words

SEARCHES = ("cosine", "hamming", "naive")
COSINE, HAMMING, NAIVE = range(len(SEARCHES))
SIMILARITY_BITS = 10
ALIKE = 1 << SIMILARITY_BITS
CENTRE_BITS = 12  # a centre has this many more fractional bits than a query
CENTRE_LIMIT = 1 << 19
MEMORY_BITS = 10  # a centre is a moving mean of about 2**10 of its queries
LENGTH_MAX = (1 << 15) - 1
ODDS_COUNT = 192
ODDS_STEPS = 32  # entries of `odds` over which they fall by a factor of e


class Clusters(Sinusoids, Protocol):
    # Constants
    models: int
    clustering: int  # an index into SEARCHES
    sharpness: int  # entries of `odds` for each step of similarity, Q12
    # Tables
    odds: Array  # Q12
    # State
    encoded: Array
    encoded_bits: Array
    nearest: int
    similarities: Array
    confidences: Array
    centres: Array
    centre_bits: Array
    centre_lengths: Array


def cluster_fields(m: Clusters) -> list[Field]:
    count = m.models if m.models > 1 else 0
    full = count if m.clustering != NAIVE else 0
    measured = count if m.clustering == COSINE else 0
    centre = ints(-CENTRE_LIMIT, CENTRE_LIMIT - 1)
    return [
        Field("nearest", ints(0, m.models - 1), "the centre most like the query"),
        Field("similarities", ints(-ALIKE, ALIKE), "of the query to each centre, Q10", count),
        Field("confidences", ints(0, ONE), "their softmax, Q12", count),
        Field("centre_lengths", ints(0, LENGTH_MAX), "the centres' norms, Q7", measured),
        Field("centre_bits", PACKED, "the centres' signs", (count - measured) * words(m)),
        Field("centres", centre, "the cluster hypervectors, Q19", full * m.dimensions),
    ]


def confidence(m: Clusters, model: int) -> int:
    return m.confidences[model] if m.models > 1 else ONE


def distance(m: Clusters, bits: Array) -> int:
    """The Hamming distance from the query's signs."""
    total = 0
    for word in range(words(m)):
        total += popcount(bits[word] ^ m.encoded_bits[word])
    return clamp(total, 0, m.dimensions)


def query_length(m: Clusters) -> int:
    squares = 0
    for dimension in range(m.dimensions):
        element = m.encoded[dimension]
        squares += element * element
    return square_root(squares)


def cosine(m: Clusters, model: int, length: int) -> int:
    centre = m.centres[model * m.dimensions :]
    product = 0
    for dimension in range(m.dimensions):
        product += (centre[dimension] >> CENTRE_BITS) * m.encoded[dimension]
    similarity = fraction(magnitude(product), length * m.centre_lengths[model], SIMILARITY_BITS)
    if product < 0:
        similarity = -similarity
    return similarity


def agreement(m: Clusters, model: int) -> int:
    """The cosine of two vectors of signs: 1 - 2 distance / D."""
    differing = distance(m, m.centre_bits[model * words(m) :])
    return ALIKE - (differing * ((ALIKE << 17) // m.dimensions) >> 16)  # 2 / D is Q26; to Q10


def weigh_clusters(m: Clusters) -> None:
    length = query_length(m) if m.clustering == COSINE else 0
    best = -ALIKE - 1
    for model in range(m.models):
        similarity = cosine(m, model, length) if m.clustering == COSINE else agreement(m, model)
        m.similarities[model] = similarity
        if similarity > best:
            best = similarity
            m.nearest = model
    total = 0
    for model in range(m.models):
        # The sharpness is Q12.
        odds = m.odds[clamp((best - m.similarities[model]) * m.sharpness >> 12, 0, ODDS_COUNT - 1)]
        m.confidences[model] = odds
        total += odds
    for model in range(m.models):
        m.confidences[model] = fraction(m.confidences[model], total, ONE_BITS)


def absorb(m: Clusters) -> None:
    """Move the nearest centre towards the query, the less the more alike they already are.

    The paper's sum would grow without end, so this is a moving mean. A naive centre is only
    signs, which an update is too small to turn.
    """
    if m.clustering == NAIVE:
        return
    model = m.nearest
    pull = (ALIKE - m.similarities[model]) >> 2  # Q10 to Q8
    centre = m.centres[model * m.dimensions :]
    if m.clustering != COSINE:
        copy = m.centre_bits[model * words(m) :]
    squares = 0
    bits = to_bits(0)
    for dimension in range(m.dimensions):
        element = centre[dimension]
        element += ((m.encoded[dimension] << CENTRE_BITS) - element) * pull >> (MEMORY_BITS + 8)
        element = clamp(element, -CENTRE_LIMIT, CENTRE_LIMIT - 1)
        centre[dimension] = element
        if m.clustering == COSINE:
            squares += (element >> CENTRE_BITS) * (element >> CENTRE_BITS)
        else:
            bits = pack_sign(m, copy, bits, dimension, element)
    if m.clustering == COSINE:
        m.centre_lengths[model] = square_root(squares)
