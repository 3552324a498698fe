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
    by_name = _varying(sample, sure)[:1]
    if wall is None:
        return by_name
    times = pl.Series(wall, nan_to_null=True)
    rows, stamps = times.count(), times.drop_nulls().n_unique()
    repeats = rows - stamps
    if repeats <= 0.3 * rows:
        return by_name
    named = [*sure, *(name for name in free if re.fullmatch(_LIKELY_NAME, simplified(name)))]

    def combinations(*columns: pl.Series) -> pl.Series:
        """How many timed rows have each combination of values."""
        frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
        return frame.filter(times.is_not_null()).group_by(pl.all()).len()["len"]

    def explains(names: list[str]) -> bool:
        columns = [sample[name] for name in names]
        # A category such as the weather may split repeats too, but covers few of the stamps.
        covers = np.median(combinations(*columns).to_numpy()) > 0.6 * stamps
        if not (covers or set(names) <= set(named)):
            return False
        return rows - len(combinations(times, *columns)) <= 0.2 * repeats

    labelling = _varying(sample, [*named, *(name for name in free if name in text)])
    found = [name for name in labelling if explains([name])]
    if not found and len(labelling) > 1 and explains(labelling):
        return labelling
    found = found or [name for name in _varying(sample, free) if explains([name])] or by_name
    if not found and repeats > 0.6 * rows and rows > 20:
        raise HdcastError(
            f"{repeats:,} of {rows:,} rows repeat an earlier stamp; name the column that tells "
            "series apart with --series, or set --time none to use every row, or --series none "
            "to use the first of each stamp"
        )
    if len(found) > 1 and found[0] not in sure:
        jointly = combinations(*(sample[name] for name in found))
        if len(jointly) > len(combinations(sample[found[0]])):
            raise HdcastError(f"{listed(found)} could each name the series; set --series to one")
    return found[:1]


def _varying(sample: Block, names: list[str]) -> list[str]:
    return [
        name
        for name in dict.fromkeys(names)
        if 2 <= sample[name].drop_nulls().n_unique() <= len(sample[name]) // 2
    ]
