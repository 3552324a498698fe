"""The papers' encoders. cos(z + b) sin(z) is (sin(2z + b) - sin(b)) / 2: one look-up a term."""

from collections.abc import Sequence
from typing import Protocol

from hdcast_firmware.kernel.frame import Frame, Signal
from hdcast_firmware.kernel.history import past_reading, read
from hdcast_firmware.kernel.language import Array, clamp, to_bits, u32
from hdcast_firmware.kernel.ratios import ONE_BITS, Scaling, normalised

TURN = 256  # entries of the table `sine`, which holds the middle of each step
SINE_PEAK = 64  # so a difference of two sines is a Q7 element of a hypervector
PROJECTED_BITS = 8  # the projection takes Q8 inputs
PROJECTED_ANGLE_BITS = 13  # and gives Q13 steps of `sine`
WINDOW_BITS = 9  # the window encoder takes Q9 inputs
WINDOW_MAX = 2047
WINDOW_ANGLE_BITS = 20


class Source(Signal, Scaling, Protocol):
    """A signal, and how to normalise it."""


class Sinusoids(Frame, Protocol):
    # Constants
    sources: Sequence[Source]
    target: Scaling
    dimensions: int
    # Tables
    sine: Array
    projection: Array  # for each dimension, a weight for each source
    phases: Array  # for each dimension; the window encoder has none
    baselines: Array  # for each dimension, what the sines add up to when every input is 0


def words(m: Sinusoids) -> int:
    return (m.dimensions + 31) >> 5


def dimension_bits(m: Sinusoids) -> int:
    """Terms that have lost this many bits add up to no more than one whole term."""
    return (m.dimensions - 1).bit_length()


def source_values(m: Sinusoids, bits: int) -> list[int]:
    """Each source, normalised, with that many fractional bits."""
    newest = past_reading(m, 0) if m.forecasts else 0
    return [
        normalised(read(m, source, newest), source) >> (ONE_BITS - bits) for source in m.sources
    ]


def window_values(m: Sinusoids) -> list[int]:
    return [clamp(value, -WINDOW_MAX - 1, WINDOW_MAX) for value in source_values(m, WINDOW_BITS)]


def weighted_sum(m: Sinusoids, values: list[int], dimension: int, total: int) -> int:
    """One dimension of the projection, added to `total`."""
    weights = m.projection[dimension * len(values) :]
    for index, value in enumerate(values):
        total += value * weights[index]
    return total


def projected(m: Sinusoids, values: list[int], dimension: int) -> int:
    """One element of RegHD's hypervector, Q7."""
    angle = weighted_sum(m, values, dimension, m.phases[dimension])
    return m.sine[angle >> PROJECTED_ANGLE_BITS & TURN - 1] - m.baselines[dimension]


def windowed(m: Sinusoids, values: list[int], dimension: int) -> int:
    """The sum whose sign is one element of KalmanHD's hypervector.

    A weight's low byte doubles as its phase, which halves the table.
    """
    weights = m.projection[dimension * len(values) :]
    total = -m.baselines[dimension]
    for index, value in enumerate(values):
        weight = weights[index]
        total += m.sine[(value * weight >> WINDOW_ANGLE_BITS) + weight & TURN - 1]
    return total


def pack_sign(m: Sinusoids, packed: Array, bits: u32, dimension: int, value: int) -> u32:
    """In a loop over dimensions, set the bit of a positive value. Pass back what it returns."""
    if value > 0:
        bits |= to_bits(1, dimension & 31)
    if dimension & 31 == 31 or (m.dimensions & 31 and dimension == m.dimensions - 1):
        packed[dimension >> 5] = bits
        bits = to_bits(0)
    return bits
