"""A random projection at five additions a dimension.

Each block of 32 dimensions scales the inputs by its own random factors, and mixes them with a
Walsh-Hadamard transform.
"""

from collections.abc import Sequence

from hdcast_firmware.kernel.language import Array, unrolled
from hdcast_firmware.kernel.sinusoids import Sinusoids

BLOCK = 32


def factor_count(sources: int) -> int:
    """Factors for each block. Factor i scales source i % sources into slot i % BLOCK.

    A few sources are repeated, or the block would hold only a few different sums of them.
    """
    return sources * max(BLOCK // sources, 1)


def projected_block(m: Sinusoids, values: Sequence[int], block: int) -> Sequence[int]:
    count = factor_count(len(values))
    return transformed(m.projection[block * count :], values, 0, BLOCK)


def transformed(factors: Array, values: Sequence[int], first: int, size: int) -> Sequence[int]:
    """The transform of `size` slots. Finishing one half first keeps few values out of registers."""
    if size == 1:
        return (slot(factors, values, first),)
    half = size >> 1
    low = transformed(factors, values, first, half)
    if first + half >= factor_count(len(values)):
        return low + low  # type: ignore[operator]  # the other half is all zeros
    high = transformed(factors, values, first + half, half)
    pairs = [
        low[index >> 1] - high[index >> 1] if index & 1 else low[index >> 1] + high[index >> 1]
        for index in unrolled(size)
    ]
    return pairs[::2] + pairs[1::2]


def slot(factors: Array, values: Sequence[int], place: int) -> int:
    total = values[place % len(values)] * factors[place]
    for index in tuple(range(place + BLOCK, len(values), BLOCK)):
        total += values[index] * factors[index]
    return total
