"""The user's own forecasts, lined up with a log so that they can be scored as another row."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdcast.errors import HdcastError
from hdcast.evaluation.scores import BASELINES, MODES
from hdcast.evaluation.timeline import Floats, Indexes
from hdcast.logs import Log

_PARTS = {"prediction": 0, "forecast": 0, "low": 1, "high": 2}
_COLUMN = re.compile(r"(?:(.*):)?(?:(prediction|low|high)|(forecast|low|high)_([1-9]\d{0,8}))")
_THIS_ROW = 0  # in place of a horizon: what was predicted for a row, not forecast after it


@dataclass(frozen=True)
class OwnForecasts:
    columns: dict[tuple[int, int], list[Floats | None]]  # by horizon and part, then by group
    place: Indexes  # for each entry, its row of the columns; -1 if it has none
    group: Indexes  # for each entry: its series in wide form, or else 0

    def band(self, horizon: int, entries: Indexes, origins: Indexes) -> Floats | None:
        """Forecasts for the entries, with low and high if given; None if there are none."""
        if horizon == 1 and (_THIS_ROW, 0) in self.columns:
            horizon, origins = _THIS_ROW, entries
        if (horizon, 0) not in self.columns:
            return None
        parts = 3 if all((horizon, part) in self.columns for part in (1, 2)) else 1
        band = np.column_stack([self._cells(horizon, part, origins) for part in range(parts)])
        return band if np.isfinite(band[:, 0]).any() else None

    def has_far_forecast(self, origins: Indexes) -> np.ndarray:
        """For each origin; all true if there is no forecast beyond the first step at all."""
        far = [horizon for horizon, part in self.columns if horizon > 1 and part == 0]
        if not far:
            return np.ones(len(origins), bool)
        return np.isfinite(self._cells(min(far), 0, origins))

    def _cells(self, horizon: int, part: int, entries: Indexes) -> Floats:
        cells, places = np.full(len(entries), np.nan), self.place[entries]
        for group, column in enumerate(self.columns[horizon, part]):
            if column is not None:
                found = (places >= 0) & (self.group[entries] == group)
                cells[found] = column[places[found]]
        return cells


def line_up(forecasts: Any, data: Any, log: Log) -> dict[str, OwnForecasts]:
    """`forecasts` is one set, or a mapping from names to sets. `log` was read from `data`."""
    if forecasts is None:
        return {}
    if isinstance(forecasts, Mapping) and any(str(key).endswith("forecast_1") for key in forecasts):
        import pandas as pd

        forecasts = pd.DataFrame(forecasts)  # these are the columns of one set
    named = forecasts if isinstance(forecasts, Mapping) else {"yours": forecasts}
    if taken := set(named) & {*MODES, *BASELINES}:
        raise HdcastError(f"{min(taken)!r} is a row already; give your forecasts another name")
    group = log.series.astype(np.int64) * log.wide
    return {
        str(name): OwnForecasts(_columns(name, each, log), _places(name, each, data, log), group)
        for name, each in named.items()
    }


def _columns(name: str, given: Any, log: Log) -> dict[tuple[int, int], list[Floats | None]]:
    """Columns named like `predict`'s; or one of predictions; or one for each horizon."""
    groups = log.series_names if log.wide else (None,)
    labelled = {
        label: match
        for label in getattr(given, "columns", ())
        if (match := _COLUMN.fullmatch(str(label))) and match[1] in groups
    }
    if not labelled:
        table = _numbers(name, given)
        if log.wide or table.ndim not in (1, 2) or not table.size:
            example = f"{groups[0]}:forecast_1" if log.wide else "forecast_1"
            raise HdcastError(
                f"the forecasts {name!r} cannot be matched to the data; "
                f"give a table with columns named like predict's, such as {example!r}"
            )
        if table.ndim == 1:
            return {(_THIS_ROW, 0): [table]}
        return {(horizon, 0): [column] for horizon, column in enumerate(table.T, 1)}
    columns: dict[tuple[int, int], list[Floats | None]] = {}
    for label, match in labelled.items():
        key = int(match[4] or _THIS_ROW), _PARTS[match[2] or match[3]]
        by_group = columns.setdefault(key, [None] * len(groups))
        by_group[groups.index(match[1])] = _numbers(name, given[label])
    return columns


def _numbers(name: str, given: Any) -> Floats:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError):
        raise HdcastError(
            f"the forecasts {name!r} are not all numbers; give NaN where there is none"
        ) from None


def _places(name: str, given: Any, data: Any, log: Log) -> Indexes:
    """By the index of a pandas object, where that can be done, or else row for row."""
    index, theirs = (each.index if hasattr(each, "iloc") else None for each in (given, data))
    rows = log.row - log.rows.start
    is_timed = [each is not None and each.dtype.kind == "M" for each in (index, theirs)]
    if index is not None and theirs is not None and index.equals(theirs):
        return rows
    if index is not None and index.is_unique:
        places = None
        if theirs is not None and theirs.is_unique and is_timed[0] == is_timed[1]:
            places = index.get_indexer(theirs)[rows]
        elif is_timed[0] and log.time is not None and (log.wide or len(log.series_names) <= 1):
            if index.tz is not None:
                index = index.tz_convert(log.request.timezone or index.tz).tz_localize(None)
            once = np.flatnonzero(~index.duplicated())  # an autumn hour comes twice
            found = index[once].get_indexer(log.time.astype("datetime64[ms]"))
            places = np.where(found < 0, -1, once[found])
        if places is not None:
            if (places < 0).all():
                raise HdcastError(
                    f"the index of the forecasts {name!r} matches no row of the data; "
                    "give them the data's index, or its times"
                )
            return places
    if len(given) != len(log.rows):
        raise HdcastError(
            f"the forecasts {name!r} have {len(given):,} rows and the data has {len(log.rows):,}; "
            "give a row for each, with NaN where there is none, or index them by time"
        )
    return rows
