"""KalmanHD's core: the window encoder, a dot product, and the binary Kalman update.

The update reads its d by d matrix only through the row sums, so only they are kept.
"""

from typing import Protocol

from hdcast_firmware.kernel.history import set_estimate
from hdcast_firmware.kernel.language import (
    PACKED,
    Array,
    Field,
    Lane,
    bits_at,
    clamp,
    ints,
    magnitude,
    shift_to_nearest,
    smaller,
    to_bits,
)
from hdcast_firmware.kernel.ratios import ONE, ONE_BITS, fraction, normalised, restored
from hdcast_firmware.kernel.sinusoids import (
    Sinusoids,
    pack_sign,
    weighted_sum,
    window_values,
    windowed,
    words,
)

WEIGHT_BITS = 24
ROW_SUM_LIMIT = 1 << 29
RESPONSE_LIMIT = 1 << 18
ERROR_LIMIT = 1 << 14
VARIANCE_MAX = (1 << 20) - 1  # variances are Q16
LEAST_VARIANCE = 66  # 0.001: a flatter window is not learned from
TOLERATED_ERROR = 409  # 0.1: nor is a smaller error, while the forecast lies in [0, 1]
RATE_BITS = 20
MEMORY_BITS = 10


class KalmanHD(Sinusoids, Protocol):
    # Constants
    window: int  # the first sources, whose variance stands for the noise
    plain: bool  # True for the sign of a projection, with no sines
    stable: bool  # False for the update as published, which can diverge
    rate: int  # Q20
    memory: int  # the weight of the past in the moving variance, Q10
    # State: see `fields`
    response: int
    window_variance: int
    variance: int
    query: Array
    cells: Array


def weight_limit(dimensions: int) -> int:
    """A power of two small enough that all weights add up within 2**30."""
    return 1 << (30 - max((dimensions - 1).bit_length(), 4))


def fields(m: KalmanHD) -> list[Field]:
    limit = weight_limit(m.dimensions)
    cell = (
        Lane("weight", -limit, limit - 1),
        Lane("row_sum", -ROW_SUM_LIMIT, ROW_SUM_LIMIT - 1, m.dimensions),
    )
    variance = ints(0, VARIANCE_MAX)
    return [
        Field("response", ints(-RESPONSE_LIMIT, RESPONSE_LIMIT), "the last forecast, Q12"),
        Field("window_variance", variance, "of the newest window, Q16", per_series=True),
        Field("variance", variance, "its moving mean, Q16", per_series=True),
        Field("query", PACKED, "the hypervector", words(m), per_series=True),
        Field("cells", cell, "weights, Q24, and the row sums of the matrix", m.dimensions),
    ]


def predict(m: KalmanHD) -> None:
    values = window_values(m)
    m.window_variance = window_variance(m, values[: m.window])
    bits = to_bits(0)
    for dimension in range(m.dimensions):
        total = weighted_sum(m, values, dimension, 0) if m.plain else windowed(m, values, dimension)
        bits = pack_sign(m, m.query, bits, dimension, total)
    respond(m)
    set_estimate(m, 0, restored(m.response, m.target))


def window_variance(m: KalmanHD, values: list[int]) -> int:
    """Of Q9 values, as Q16."""
    total = 0
    for value in values:
        total += value
    mean = shift_to_nearest(total * ((1 << 16) // m.window), 16)
    squares = 0
    for value in values:
        deviation = magnitude(value - mean)
        squares += deviation * deviation >> 2  # Q18 to Q16
    return fraction(squares, max(m.window - 1, 1) << 20, 20)  # a plain quotient, still Q16


def element(m: KalmanHD, dimension: int) -> int:
    """+1 or -1."""
    return (bits_at(m.query[dimension >> 5], dimension & 31, 1) << 1) - 1


def respond(m: KalmanHD) -> None:
    total = 0
    for dimension in range(m.dimensions):
        total += element(m, dimension) * m.cells[dimension].weight
    m.response = shift_to_nearest(total, WEIGHT_BITS - ONE_BITS)


def learn(m: KalmanHD, ahead: int, reading: int) -> None:
    if m.series_count > 1:
        respond(m)  # other series have moved the weights since the forecast
    variance = m.window_variance
    variance = clamp(
        ((m.variance - variance) * m.memory >> MEMORY_BITS) + variance, 0, VARIANCE_MAX
    )
    m.variance = variance
    response = m.response
    error = clamp(normalised(reading, m.target) - response, -ERROR_LIMIT, ERROR_LIMIT - 1)
    size = magnitude(error)
    if variance >= LEAST_VARIANCE and (size > TOLERATED_ERROR or response < 0 or response > ONE):
        update(m, error, (variance >> 4) * m.dimensions >> 4)  # Q16 to Q8


def direction(sign: int, row_sum: int) -> int:
    result = -1
    if sign * row_sum > 0:
        result = 1
    return result


def update(m: KalmanHD, error: int, noise: int) -> None:
    """`noise` is the variance times d, Q8."""
    total = 0
    for dimension in range(m.dimensions):
        total += direction(element(m, dimension), m.cells[dimension].row_sum)
    divisor = ((magnitude(total) if m.stable else total) << 8) + noise  # Q8
    gain = fraction(m.rate, clamp(magnitude(divisor), 0, (1 << 26) - 1) << 4, 16)  # Q24
    if m.stable:
        gain = smaller(gain, (1 << WEIGHT_BITS) // m.dimensions)
    stride = shift_to_nearest(error * gain, ONE_BITS)
    if divisor < 0:
        stride = -stride
        total = -total
    limit = weight_limit(m.dimensions)
    if divisor:
        for dimension in range(m.dimensions):
            cell = m.cells[dimension]
            row_sum = cell.row_sum
            way = direction(element(m, dimension), row_sum)
            if not m.stable or row_sum > 0:
                cell.weight = clamp(way * stride + cell.weight, -limit, limit - 1)
            cell.row_sum = clamp(way * total + row_sum, -ROW_SUM_LIMIT, ROW_SUM_LIMIT - 1)
