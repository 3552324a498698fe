"""Between a user's values and the kernel's integers, alike on the host and on a board.

The host imports these functions, and each exported module holds a copy of their source, so they
keep to what MicroPython has.
"""

from math import floor, ldexp
from typing import Any

from hdcast_firmware.kernel.frame import LIMIT, MISSING, RECENT_BITS, TIME_WRAP


def to_fixed(value: "Any", offset: float, shift: int) -> int:
    """(value - offset) * 2**shift, rounded to nearest and saturated. None and NaN are MISSING."""
    if value is None:
        return MISSING
    if value.__class__ is int and offset == int(offset):  # a float may not hold all its digits
        doubled = (value - int(offset)) << 1 + max(shift, 0) >> max(-shift, 0)
        fixed = (doubled + 1) >> 1
    else:
        try:
            real = ldexp(value, 0)  # a Python float, even from NumPy's narrower ones
            fixed = floor(ldexp(real - offset, shift) + 0.5)
        except OverflowError:
            return LIMIT if value > offset else -LIMIT
        except ValueError:
            return MISSING
    return fixed if -LIMIT <= fixed <= LIMIT else LIMIT if fixed > 0 else -LIMIT


def to_ticks(milliseconds: "Any", ticks_per_second: int) -> "Any":
    """A time since 1970, to the nearest tick. It takes an array too."""
    return (milliseconds * ticks_per_second + 500) // 1000 % TIME_WRAP


def recent_mean(word: int, taken: int, shift: int) -> "float | None":
    """A moving mean of the kernel's in the user's units, allowing for its start from 0."""
    weight = 1 - (1 - ldexp(1, -RECENT_BITS)) ** (taken - 1)
    return ldexp(word, -RECENT_BITS - shift) / weight if taken > 1 else None


def category_name(value: object) -> str:
    """The spelling under which a category is stored: 1, 1.0 and " 1.00" are all "1"."""
    text = str(value).strip().encode().lower().decode()  # MicroPython lowers only ASCII
    if "e+" in text and not isinstance(value, str):
        return str(int(value))  # type: ignore[call-overload]
    whole, _, fraction = text.partition(".")
    return whole if whole.lstrip("+-").isdigit() and not fraction.strip("0") else text


def plain_number(name: str) -> "str | None":
    """One spelling for each number, in text since a board's floats would merge long ones."""
    name = {"true": "1", "false": "0"}.get(name, name)
    whole, _, fraction = name.lstrip("+-").partition(".")
    if not (whole + fraction).isdigit():
        return None
    digits = whole.lstrip("0") + "." + fraction.rstrip("0")
    return "-" + digits if name[0] == "-" and digits != "." else digits


def category_code(value: object, categories: "tuple[str, ...]") -> "int | None":
    """The place of the category with this name, or else of the first that is the same number."""
    if value is None:
        return None
    name = category_name(value)
    if name in categories:
        return categories.index(name)
    number = plain_number(name)
    for code, category in enumerate(categories if number else ()):
        if plain_number(category) == number:
            return code
    return None
