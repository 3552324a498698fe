"""RegHD's core: the projection encoder, clustered models, and an LMS update of their weights."""

from typing import Protocol

from hdcast_firmware.kernel.clusters import (
    COSINE,
    Clusters,
    absorb,
    cluster_fields,
    confidence,
    distance,
    weigh_clusters,
)
from hdcast_firmware.kernel.history import set_estimate
from hdcast_firmware.kernel.language import (
    PACKED,
    Array,
    Field,
    bits_at,
    clamp,
    ints,
    magnitude,
    shift_to_nearest,
    to_bits,
)
from hdcast_firmware.kernel.ratios import ONE_BITS, normalised, restored
from hdcast_firmware.kernel.sinusoids import (
    PROJECTED_BITS,
    SINE_PEAK,
    dimension_bits,
    pack_sign,
    projected,
    source_values,
    words,
)

WEIGHT_LIMIT = 1 << 23  # a weight has 12 + `dimension_bits` fractional bits
SCALE_BITS = 6  # the scale of a binary model has this many fewer
RESPONSE_LIMIT = 1 << 16
ERROR_LIMIT = 1 << 15


class RegHD(Clusters, Protocol):
    # Constants
    binary_query: bool
    binary_model: bool
    gain: int  # the rate, times 4 * 2**dimension_bits / D, Q12
    farthest: int  # the size of the largest normalised reading that a forecaster learns, Q12
    # State: see `fields`
    response: int
    responses: Array
    signs: Array
    weights: Array
    weight_bits: Array
    weight_scales: Array


def packs_query(m: RegHD) -> bool:
    return (m.models > 1 and m.clustering != COSINE) or (m.binary_query and m.binary_model)


def fields(m: RegHD) -> list[Field]:
    copies = m.models if m.binary_model else 0
    element, sign = ints(-2 * SINE_PEAK, 2 * SINE_PEAK), ints(-SINE_PEAK, SINE_PEAK)
    scale, weight = ints(0, WEIGHT_LIMIT >> SCALE_BITS), ints(-WEIGHT_LIMIT, WEIGHT_LIMIT - 1)
    response = ints(-RESPONSE_LIMIT, RESPONSE_LIMIT - 1)
    return [
        Field("response", response, "the last forecast, Q12"),
        Field("responses", response, "each model's, or 0 if it was not trusted", m.models),
        Field("weight_scales", scale, "each model's mean weight size", copies),
        Field("encoded_bits", PACKED, "the query's signs", words(m) if packs_query(m) else 0),
        Field("weight_bits", PACKED, "the models' signs", copies * words(m)),
        Field("encoded", element, "the query, Q7", m.dimensions),
        Field("signs", sign, "the binary query, Q7", m.dimensions if m.binary_query else 0),
        *cluster_fields(m),
        Field("weights", weight, "the model hypervectors", m.models * m.dimensions),
    ]


def predict(m: RegHD) -> None:
    respond(m)
    set_estimate(m, 0, restored(m.response, m.target))


def respond(m: RegHD) -> None:
    encode(m)
    if m.models > 1:
        weigh_clusters(m)
    for model in range(m.models):
        product = 0
        if confidence(m, model):
            product = binary_product(m, model) if m.binary_model else integer_product(m, model)
        m.responses[model] = clamp(product >> 7, -RESPONSE_LIMIT, RESPONSE_LIMIT - 1)  # Q19 to Q12
    blend = 0
    for model in range(m.models):
        blend += m.responses[model] * confidence(m, model) >> 6  # Q24 to Q18
    m.response = clamp(shift_to_nearest(blend, ONE_BITS - 6), -RESPONSE_LIMIT, RESPONSE_LIMIT - 1)


def encode(m: RegHD) -> None:
    values = source_values(m, PROJECTED_BITS)
    bits = to_bits(0)
    for dimension in range(m.dimensions):
        element = projected(m, values, dimension)
        m.encoded[dimension] = element
        if m.binary_query:
            sign = -SINE_PEAK
            if element > 0:
                sign = SINE_PEAK
            m.signs[dimension] = sign
        if packs_query(m):
            bits = pack_sign(m, m.encoded_bits, bits, dimension, element)


def query(m: RegHD, dimension: int) -> int:
    """A product takes one cycle on the Pico, so the binary query too is kept as numbers."""
    return m.signs[dimension] if m.binary_query else m.encoded[dimension]


def integer_product(m: RegHD, model: int) -> int:
    """A model's dot product with the query, Q19."""
    weights = m.weights[model * m.dimensions :]
    total = m.dimensions >> 1
    for dimension in range(m.dimensions):
        total += weights[dimension] * query(m, dimension) >> dimension_bits(m)
    return total


def binary_product(m: RegHD, model: int) -> int:
    """The same from the model's signs and scale."""
    bits = m.weight_bits[model * words(m) :]
    total = 0
    if m.binary_query:
        total = (m.dimensions - 2 * distance(m, bits)) * SINE_PEAK
    else:
        for dimension in range(m.dimensions):
            if bits_at(bits[dimension >> 5], dimension & 31, 1):
                total += m.encoded[dimension]
            else:
                total -= m.encoded[dimension]
    return (total << SCALE_BITS >> dimension_bits(m)) * m.weight_scales[model]


def learn(m: RegHD, ahead: int, reading: int) -> None:
    """LMS is slow to unlearn, so a forecaster skips far readings and the jump that ends a gap."""
    target = normalised(reading, m.target)
    if not m.forecasts or (magnitude(target) <= m.farthest and not m.replaced):
        learn_target(m, target)


def learn_target(m: RegHD, target: int) -> None:
    if m.series_count > 1:
        respond(m)  # a query is too large to keep for each series
    error = clamp(target - m.response, -ERROR_LIMIT, ERROR_LIMIT - 1)
    for model in range(m.models):
        share = confidence(m, model)
        if share:
            update(m, model, shift_to_nearest(error * share, ONE_BITS) * m.gain >> 8)  # to Q4
    if m.models > 1:
        absorb(m)


def update(m: RegHD, model: int, stride: int) -> None:
    """Add `stride`, Q4, times the query to a model, and bring its binary copy up to date."""
    weights = m.weights[model * m.dimensions :]
    if m.binary_model:
        copy = m.weight_bits[model * words(m) :]
    size = 0
    bits = to_bits(0)
    for dimension in range(m.dimensions):
        # Q7 times Q4
        weight = shift_to_nearest(query(m, dimension) * stride, 11) + weights[dimension]
        weight = clamp(weight, -WEIGHT_LIMIT, WEIGHT_LIMIT - 1)
        weights[dimension] = weight
        if m.binary_model:
            size += magnitude(weight) << 6 >> dimension_bits(m)  # Q18
            bits = pack_sign(m, copy, bits, dimension, weight)
    if m.binary_model:
        # The Q12 factor divides by D, and gives the scale its format.
        mean = (size >> (6 + SCALE_BITS)) * ((4096 << dimension_bits(m)) // m.dimensions) >> 12
        m.weight_scales[model] = clamp(mean, 0, WEIGHT_LIMIT >> SCALE_BITS)
