"""The core of both presets' compact forms, which forecast the change from the last reading.

RegHD takes the sine of each projection, and has several models. KalmanHD takes its sign, and
learns less from a noisier window.

A weight fills its word, and training sets what the largest stands for. So every pattern of bits is
one that the proof covers, and a flipped bit moves a weight only within its usual range.
"""

from collections.abc import Sequence
from typing import Protocol

from hdcast_firmware.kernel.clusters import Clusters, cluster_fields, confidence, weigh_clusters
from hdcast_firmware.kernel.frame import LIMIT, LOWEST
from hdcast_firmware.kernel.hadamard import BLOCK, projected_block
from hdcast_firmware.kernel.history import past_reading, set_estimate
from hdcast_firmware.kernel.language import (
    PACKED,
    Array,
    Field,
    clamp,
    ints,
    reciprocal,
    shift_to_nearest,
    to_bits,
    unrolled,
)
from hdcast_firmware.kernel.ratios import ONE, ONE_BITS, REACH, normalised, restored
from hdcast_firmware.kernel.sinusoids import (
    PROJECTED_ANGLE_BITS,
    PROJECTED_BITS,
    SINE_PEAK,
    TURN,
    source_values,
    words,
)

RESPONSE_LIMIT = REACH * ONE
ERROR_LIMIT = 4 * ONE
GAIN_BITS = 4
GAIN_MAX = (1 << 16) - 1
STRIDE_LIMIT = 1 << 23
HALF_WEIGHT_LIMIT = 1 << 30
NOISE_BITS = 12
NOISE_MAX = (1 << 19) - 1
MEMORY_BITS = 10
RUN = 8  # dimensions in one pass of a loop, which share its overhead


class Compact(Clusters, Protocol):
    # Constants
    takes_signs: bool
    noisy_sources: int  # the first sources, whose mean square stands for the noise; 0 for none
    memory: int  # the weight of the past in the moving noise, Q10
    weight_limit: int  # the size of the largest weight, Q12
    gain: int  # from a Q12 error to the step of half a weight for each unit of the query, Q4
    # State: see `fields`
    response: int
    window_noise: int
    noise: Array
    weights: Array


def fields(m: Compact) -> list[Field]:
    noise = ints(0, NOISE_MAX, 1 << NOISE_BITS)
    return [
        Field("response", ints(-RESPONSE_LIMIT, RESPONSE_LIMIT - 1), "the last forecast, Q12"),
        Field("window_noise", noise, "the mean square of its inputs, Q12"),
        Field("noise", noise, "that, as a moving mean", min(m.noisy_sources, 1), per_series=True),
        Field("encoded_bits", PACKED, "the query's signs", words(m) if m.models > 1 else 0),
        *cluster_fields(m),
        Field("encoded", ints(-SINE_PEAK, SINE_PEAK), "the query, Q6", m.dimensions),
        Field("weights", ints(), "the models, Q31 of the largest", m.models * m.dimensions),
    ]


def base(m: Compact) -> int:
    return past_reading(m, 0) if m.forecasts else 0


def predict(m: Compact) -> None:
    respond(m)
    set_estimate(m, 0, restored(m.response, m.target) + base(m))


def respond(m: Compact) -> None:
    values = source_values(m, PROJECTED_BITS)
    if m.noisy_sources:
        measure_noise(m, values[: m.noisy_sources])
    encode(m, values)
    if m.models > 1:
        weigh_clusters(m)
    blend = 0
    for model in range(m.models):
        share = confidence(m, model)
        if share:
            blend += product(m, model) * share >> 6  # Q18
    m.response = clamp(shift_to_nearest(blend, 6), -RESPONSE_LIMIT, RESPONSE_LIMIT - 1)


def measure_noise(m: Compact, values: Sequence[int]) -> None:
    squares = 0
    for value in values:
        squares += value * value  # Q16
    mean = (squares >> 8) * ((1 << 12) // len(values)) >> 8  # Q8 times Q12, to Q12
    m.window_noise = clamp(mean, 0, NOISE_MAX)


def encode(m: Compact, values: Sequence[int]) -> None:
    for block in range(words(m)):
        angles = projected_block(m, values, block)
        phases = m.phases[block * BLOCK :]
        encoded = m.encoded[block * BLOCK :]
        bits = to_bits(0)
        for index in unrolled(BLOCK):
            element = element_at(m, (angles[index] >> PROJECTED_ANGLE_BITS) + phases[index])
            encoded[index] = element
            if m.models > 1:
                bits |= to_bits(-element >> 31 & 1, index)  # set if above 0
        if m.models > 1:
            m.encoded_bits[block] = bits


def element_at(m: Compact, angle: int) -> int:
    """For an angle in steps of `sine`. Signs change at half a turn, as the first sine does."""
    if m.takes_signs:
        return ((angle - TURN // 2) >> 31) * -2 * SINE_PEAK - SINE_PEAK
    return m.sine[angle & TURN - 1]


def product(m: Compact, model: int) -> int:
    """A model's dot product with the query, Q12."""
    total = 0
    for run in range(m.dimensions // RUN):
        weights = m.weights[model * m.dimensions + run * RUN :]
        encoded = m.encoded[run * RUN :]
        for index in unrolled(RUN):
            total += (weights[index] >> 20) * encoded[index]  # Q11 times Q6
    response = shift_to_nearest(shift_to_nearest(total, 10) * m.weight_limit, 7)
    return clamp(response, -RESPONSE_LIMIT, RESPONSE_LIMIT - 1)


def learn(m: Compact, ahead: int, reading: int) -> None:
    """The jump that ends a gap is not one step's change, so it is skipped."""
    if not m.replaced:
        learn_change(m, normalised(clamp(reading - base(m), LOWEST, LIMIT), m.target))


def learn_change(m: Compact, change: int) -> None:
    if m.series_count > 1:
        respond(m)  # a query is too large to keep for each series
    error = clamp(change - m.response, -ERROR_LIMIT, ERROR_LIMIT - 1)
    if m.noisy_sources:
        error = error * kalman_share(m) >> 14  # the share is Q14
    for model in range(m.models):
        share = confidence(m, model)
        if share:
            stride = shift_to_nearest(error * share, ONE_BITS) * m.gain >> GAIN_BITS
            update(m, model, clamp(stride, -STRIDE_LIMIT, STRIDE_LIMIT - 1))


def kalman_share(m: Compact) -> int:
    """1 / (1 + noise), Q14: the gain of a filter whose covariance has settled, up to a factor."""
    latest = m.window_noise
    noise = clamp(((m.noise[0] - latest) * m.memory >> MEMORY_BITS) + latest, 0, NOISE_MAX)
    m.noise[0] = noise
    return reciprocal((noise + (1 << NOISE_BITS)) << (14 - NOISE_BITS))


def update(m: Compact, model: int, stride: int) -> None:
    for run in range(m.dimensions // RUN):
        weights = m.weights[model * m.dimensions + run * RUN :]
        encoded = m.encoded[run * RUN :]
        for index in unrolled(RUN):
            half = (weights[index] >> 1) + encoded[index] * stride  # Q30 leaves room for the sum
            weights[index] = clamp(half, -HALF_WEIGHT_LIMIT, HALF_WEIGHT_LIMIT - 1) << 1
