"""The subset of Python that kernels are written in, and its primitives.

Every function takes the machine `m`. An attribute of `m` is a constant of the model, a read-only
table or a field of the state. The generator inlines every call and works out whatever depends on
constants alone, so such code may be any Python. What remains for the board may use:

- `int` with + - * << >> & | ^ and unary minus. It must provably stay within 32 bits.
- `u32`, packed bits, with & | ^, tests for zero and the primitives below.
- `if`, with comparisons, `and`, `or` and `not`; `return` outside loops.
- `for i in range(CONSTANT)` and `for bit in set_bits(word)`, which stay loops and may `break`.
  A loop or list comprehension over any other constant iterable, such as `unrolled(n)`, is unrolled.
- `array[i]`, `record_array[i].lane`, and `array[start:]`, a view that costs one pointer.
- `getattr` and `setattr` with a constant name, and tuples of locals with a constant index.
- a function that calls itself, where constants decide how deep.

The prover follows the range of each local through branches and loops. It knows a field only by its
declared bounds, so load a field into a local before testing it, and clamp what you store.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

u32 = int
INT_MIN = -(1 << 31)
INT_MAX = (1 << 31) - 1
BIT_HASH = 0x077CB531  # a de Bruijn sequence: its 32 shifts differ in their top five bits

# What a lane measures, which says how `scaling` changes it when the inner scale moves.
# A level is a value of the target, a size a distance between two, and a square a size squared.
LEVEL, UNITLESS, SIZE, SQUARE = -1, 0, 1, 2


class Lane(NamedTuple):
    """One word of a field's element, with the bounds that every stored value keeps."""

    name: str
    low: int
    high: int
    initial: int = 0
    packed: bool = False  # u32 bits, stored as the int32 of the same pattern
    unit: int = UNITLESS


class Field(NamedTuple):
    """A part of the state. With several lanes it is an array of records."""

    name: str
    lanes: tuple[Lane, ...]
    meaning: str
    size: int | None = None  # None for a scalar
    per_series: bool = False  # the kernel sees the copy of the series in `m.selected`
    measured: int | None = None  # if given, only so many first elements have their lanes' units


def ints(
    low: int = INT_MIN, high: int = INT_MAX, initial: int = 0, unit: int = UNITLESS
) -> tuple[Lane, ...]:
    return (Lane("", low, high, initial, unit=unit),)


PACKED = (Lane("", INT_MIN, INT_MAX, packed=True),)


class Array(Protocol):
    """A table, a field or a view of either. Its elements are integers or records."""

    def __getitem__(self, index: int | slice) -> Any: ...
    def __setitem__(self, index: int, value: int) -> None: ...


def clamp(value: int, low: int, high: int) -> int:
    """Saturate between constants. A span of a power of two values is cheapest in viper."""
    return max(low, min(high, value))


def bit_slot(position: int) -> int:
    """The number by which `set_bits` reports the bit at `position`."""
    return (BIT_HASH << position) >> 27 & 31


def set_bits(word: u32) -> Iterator[int]:
    """Yield `bit_slot` of each set bit. Data kept in slot order needs no count of zeros."""
    return (bit_slot(position) for position in range(32) if word >> position & 1)


def popcount(word: u32) -> int:
    return word.bit_count()


def bits_at(word: u32, shift: int, count: int) -> int:
    """The `count` bits from bit `shift` up. `count` is a constant below 30."""
    return word >> shift & (1 << count) - 1


def to_bits(value: int, shift: int = 0) -> u32:
    """A value that is not negative as packed bits from bit `shift` up. It must fit in 32."""
    return value << shift


# The rest is written in the subset itself.


def unrolled(count: int) -> tuple[int, ...]:
    return tuple(range(count))


def shift_to_nearest(value: int, bits: int) -> int:
    """Divide by 2**bits, for bits above 0; ties round up."""
    return (value + (1 << (bits - 1))) >> bits


def magnitude(value: int) -> int:
    if value < 0:
        value = -value
    return value


def smaller(value: int, other: int) -> int:
    if value > other:
        value = other
    return value


def larger(value: int, other: int) -> int:
    if value < other:
        value = other
    return value


def divided(value: int, divisor: int) -> tuple[int, int]:
    """The quotient and the remainder, for a value in 0..2**30 - 1 and a divisor below 2**29."""
    quotient = 0
    rest = 0
    for bit in range(30):
        rest = (rest & (1 << 29) - 1) << 1 | value >> (29 - bit) & 1
        quotient = (quotient & (1 << 29) - 1) << 1
        if rest >= divisor:
            rest -= divisor
            quotient += 1
    return quotient, rest


def reciprocal(value: int) -> int:
    """1 / value within about 1%, for a Q14 value of at least 1. The result is Q14."""
    value = clamp(value, 1 << 14, (1 << 30) - 1)
    halvings = 0
    if value >> 15:
        for bits in (8, 4, 2, 1):
            if value >> (14 + bits):
                value >>= bits
                halvings += bits
    fraction = value & 16383
    # The parabola with the least relative error on [1, 2).
    return (16219 - ((13240 - (fraction * 5296 >> 14)) * fraction >> 14)) >> halvings


def within(value: int, limit: int) -> int:
    """Saturated to `limit` either way."""
    if value > limit:
        value = limit
    if value < -limit:
        value = -limit
    return value


def wrapped(value: int, length: int) -> int:
    """value % length, for a value from 0 to less than twice the constant `length`."""
    if value >= length:
        value -= length
    return value


def bit_length(value: int, most: int) -> int:
    """As `int.bit_length`, but below `most`, a constant power of two."""
    length = 0
    for bits in [most >> halving for halving in range(1, most.bit_length())]:
        if value >> (bits - 1):
            value >>= bits
            length += bits
    return length


def ratio(part: int, whole: int) -> int:
    """part / whole in Q6, from 0 to just under 16, by long division. `whole` is below 2**26."""
    whole = clamp(whole, 1, (1 << 26) - 1) << 4  # 16 wholes: the 10 bits below are then Q6
    rest = smaller(larger(part, 0), whole)
    result = 0
    for _ in range(10):
        rest = (rest & (1 << 30) - 1) << 1
        result <<= 1
        if rest >= whole:
            rest -= whole
            result += 1
    return result
