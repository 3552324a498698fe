"""Missing-value codes such as -999, as the kernel recognises them."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from hdcast_codegen.description import Scale
from hdcast_codegen.program import Words

_FLOAT32_STEP = 2.0**-23


def numeric_codes(spellings: Iterable[str]) -> list[float]:
    codes = set()
    for spelling in spellings:
        with suppress(ValueError):
            codes.add(float(spelling.replace(",", ".")))
    return sorted(filter(math.isfinite, codes))


def code_table(codes: Sequence[float], scales: Sequence[Scale | None]) -> Words:
    """For each scale and code, the least and greatest fixed value that a board's floats may make
    of it. None stands for a column of categories, which has no codes."""
    table = np.tile(np.array([1, 0], np.int32), (len(scales), len(codes), 1))
    for row, scale in zip(table, scales, strict=True):
        if scale is None:
            continue
        for ends, code in zip(row, codes, strict=True):
            slack = max(abs(code), abs(code - scale.offset)) * _FLOAT32_STEP
            ends[:] = scale.to_fixed([code - slack, code + slack])
    return table.ravel()
