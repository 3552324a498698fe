"""What crosses into the kernel from a program: floats, times and whole states.

Python on a board takes 850 cycles for an operation on floats and more for one on a time, so these
work on the bits. Their machine `m` is a buffer of the caller's, not the model's state.
"""

from typing import Any

from hdcast_firmware.kernel.frame import LIMIT, LOWEST, MISSING, TIME_WRAP
from hdcast_firmware.kernel.language import bits_at, clamp, to_bits

UNCONVERTED = MISSING + 1  # the caller must use `units`, which is slower and takes anything
PART_BITS = 29  # an offset in fixed point is `whole` plus `part` / 2**PART_BITS
PART_ONE = 1 << PART_BITS
SHIFT_MAX = 64  # with more, a value might not be a normal float
UNSUITED = 255  # the shift of a scale that these cannot convert with

MANTISSA_BITS = 23
WHOLE_EXPONENT = 150  # a float with this exponent counts in ones; a greater one may have lost some
NOT_FINITE = 255


def within_bounds(m: Any) -> int:
    """1 if each word of a state keeps its lane's bounds, so that the kernel is safe with it."""
    is_valid = 1
    for lane in range(m.lanes):
        first = m.first[lane]
        stride = m.stride[lane]
        least = m.least[lane]
        greatest = m.greatest[lane]
        at = m.last[lane]
        for _ in range(m.longest):
            word = m.words[clamp(at, 0, m.size - 1)]
            if word < least or word > greatest:
                is_valid = 0
            at -= stride
            if at < first:
                break
    return is_valid


def restore(m: Any) -> int:
    """Write the exported state. A run's words are listed in `values`, or all have one of them."""
    for run in range(m.runs):
        first = m.run_first[run]
        stride = m.run_stride[run]
        final = m.run_final[run]
        source = m.run_source[run]
        is_listed = m.run_is_listed[run]
        for index in range(m.longest):
            value = m.values[clamp(source + index * is_listed, 0, m.value_count - 1)]
            m.words[clamp(first + index * stride, 0, m.size - 1)] = value
            if index == final:
                break
    return 0


def float_to_fixed(m: Any, slot: int, index: int) -> int:
    """`units.to_fixed` for the 32-bit float in a slot, with no rounding on the way."""
    scale = m.scales[clamp(index, 0, m.scale_count - 1)]
    bits = m.floats[slot & 1]
    exponent = bits_at(bits, MANTISSA_BITS, 8)
    value = bits_at(bits, 0, MANTISSA_BITS)
    if exponent == NOT_FINITE and value and scale.shift <= SHIFT_MAX:
        return MISSING
    down = WHOLE_EXPONENT - exponent - scale.shift
    if exponent > WHOLE_EXPONENT or down < -6:
        return UNCONVERTED
    if exponent:
        value += 1 << MANTISSA_BITS
    if bits_at(bits, 31, 1):
        value = -value
    if down < 0:
        value <<= -down
        down = 0
    elif down > PART_BITS:
        value >>= clamp(down - PART_BITS, 0, 31)
        down = PART_BITS
    rounding = ((PART_ONE >> 1) - scale.part) >> (PART_BITS - down)
    return clamp(((value + rounding) >> down) - scale.whole, -LIMIT, LIMIT)


def fixed_to_float(m: Any, fixed: int, index: int) -> int:
    """Put the nearest 32-bit float in slot 0 and return `fixed`; or MISSING, or UNCONVERTED."""
    scale = m.scales[clamp(index, 0, m.scale_count - 1)]
    shift = scale.shift
    if fixed == MISSING:
        return MISSING
    if shift > SHIFT_MAX:
        return UNCONVERTED
    fixed = clamp(fixed, LOWEST, LIMIT)
    whole = fixed + scale.whole
    part = scale.part
    sign = 0
    if whole < 0:
        sign = 1
        whole = -whole
        if part:
            whole -= 1
            part = PART_ONE - part
    exponent = WHOLE_EXPONENT + 6 - shift  # once `whole` fills 30 bits, 6 more than a float keeps
    if not whole:
        whole = part
        part = 0
        exponent -= PART_BITS
    for bits in (16, 8, 4, 2, 1):
        if whole < 1 << (30 - bits):
            whole = whole << bits | part >> (PART_BITS - bits)
            part = (part & (PART_ONE >> bits) - 1) << bits
            exponent -= bits
    if part:
        whole |= 1
    # To nearest, ties to even. The leading 1 adds one to the exponent, or two after a carry.
    rounded = (whole + 31 + (whole >> 6 & 1)) >> 6  # 30 bits to 24
    if whole:
        rounded += (clamp(exponent, 1, 252) - 1) << MANTISSA_BITS
    m.floats[0] = to_bits(sign, 31) | to_bits(rounded)
    return fixed


def seconds_to_ticks(m: Any) -> int:
    """`units.to_ticks` for a 64-bit count of seconds, from 1970 to 2106; or else UNCONVERTED."""
    if m.seconds[1]:
        return UNCONVERTED
    wrap = TIME_WRAP // max(m.ticks_per_second, 1) >> 3  # in units of 8 seconds, which fit 29 bits
    eights = bits_at(m.seconds[0], 3, 29)
    for doublings in reversed(range(((1 << 29) // wrap).bit_length())):
        if eights >= wrap << doublings:
            eights -= wrap << doublings
    return ((eights << 3) + bits_at(m.seconds[0], 0, 3)) * m.ticks_per_second
