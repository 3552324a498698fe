"""Exact ratios and roots, and the Q12 values in which the papers' cores work."""

from typing import Protocol

from hdcast_firmware.kernel.language import clamp, smaller

ONE_BITS = 12
ONE = 1 << ONE_BITS
REACH = 8  # normalised values lie within this many units of the origin
UNIT_MAX = (1 << 27) - 1


class Scaling(Protocol):
    """The reading that becomes 0, and the distance from it that becomes 1."""

    origin: int
    unit: int


def fraction(part: int, whole: int, bits: int) -> int:
    """part / whole in that many bits, rounded down and below 1. Both lie in 0..2**30 - 1."""
    rest = smaller(part, whole)
    result = 0
    for bit in reversed(range(bits)):
        rest = (rest & (1 << 30) - 1) << 1
        if rest >= whole:
            rest -= whole
            result += 1 << bit
    return result


def square_root(value: int) -> int:
    """Rounded down, for a value below 2**30."""
    root = 0
    for bit in reversed(range(15)):
        trial = root + (1 << bit)
        if trial * trial <= value:
            root = trial
    return root


def coarse_bits(scaling: Scaling) -> int:
    """The low bits of a reading that are finer than Q12 can tell."""
    return max(0, scaling.unit.bit_length() - ONE_BITS)


def normalised(reading: int, scaling: Scaling) -> int:
    unit = scaling.unit >> coarse_bits(scaling)
    offset = (reading - scaling.origin) >> coarse_bits(scaling)
    # The reciprocal has 15 more bits than the Q12 result.
    return clamp(offset, -REACH * unit, REACH * unit - 1) * ((ONE << 15) // unit) >> 15


def restored(value: int, scaling: Scaling) -> int:
    """The reading that a Q12 value stands for."""
    unit = scaling.unit >> coarse_bits(scaling)
    offset = (clamp(value, -REACH * ONE, REACH * ONE - 1) * unit + (ONE >> 1)) >> ONE_BITS
    return (offset << coarse_bits(scaling)) + scaling.origin
