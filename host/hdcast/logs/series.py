"""Finding the columns that say which series a row belongs to."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hdcast.errors import HdcastError
from hdcast.logs.names import listed, simplified
from hdcast.logs.tables import Block

_SURE_NAME = r"entityid|field|uniqueid|statisticid|(?:series|sensor|device|station)(?:id|name)?"
_LIKELY_NAME = r"id|name|topic|tag|(?:item|node|meter|site|room|location|channel|store|host)(?:id)?"
_VALUE_NAME = r"value|state|reading"


def surely_series(names: list[str]) -> list[str]:
    return [name for name in names if re.fullmatch(_SURE_NAME, simplified(name))]


def value_column(names: list[str]) -> str | None:
    return next((name for name in names if re.fullmatch(_VALUE_NAME, simplified(name))), None)


def labels(block: Block, columns: list[str]) -> pl.Series:
    parts = [block[name] for name in columns]
    texts = [
        part if part.dtype == pl.String else part.cast(pl.String).str.strip_suffix(".0")
        for part in parts
    ]
    joined = texts[0]
    for text in texts[1:]:
        joined = joined + "/" + text
    return joined


def find_series(
    sample: Block, free: list[str], text: set[str], wall: NDArray[np.float64] | None
) -> list[str]:
    """The columns that are named like an id, or whose values explain why stamps repeat."""
    sure = surely_series(free)
    likely = [name for name in free if re.fullmatch(_LIKELY_NAME, simplified(name))]
    candidates = dict.fromkeys([*sure, *likely, *(name for name in free if name in text)])
    distinct = {name: sample[name].drop_nulls().n_unique() for name in candidates}
    varying = [name for name in candidates if 2 <= distinct[name] <= len(sample[name]) // 2]
    by_name = [name for name in varying if name in sure]
    if wall is None or not varying:
        return by_name[:1]
    frame = pl.DataFrame({"": wall, **{f" {name}": sample[name] for name in varying}})
    frame = frame.filter(np.isfinite(wall))
    stamps = frame[""].n_unique()
    repeats = len(frame) - stamps
    if repeats <= 0.3 * len(frame):
        return by_name[:1]

    def explains(names: list[str]) -> bool:
        columns = [pl.nth(1 + varying.index(name)) for name in names]
        if len(frame) - frame.select(pl.nth(0), *columns).n_unique() > 0.2 * repeats:
            return False
        # A category such as the weather may split repeats too, but covers few of the stamps.
        typical_length = np.median(frame.group_by(columns).len()["len"].to_numpy())
        return set(names) <= {*sure, *likely} or bool(typical_length > 0.6 * stamps)

    found = [name for name in varying if explains([name])]
    if not found:
        return varying if len(varying) > 1 and explains(varying) else by_name[:1]
    alike = frame.select(pl.nth(1 + varying.index(name)) for name in found).n_unique()
    if found[0] not in sure and alike > distinct[found[0]]:
        raise HdcastError(f"{listed(found)} could each name the series; set --series to one")
    return found[:1]
