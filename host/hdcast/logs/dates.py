"""Dates and times of day as people spell them."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hdcast.errors import HdcastError

DAY_MS = 86_400_000
HOUR_MS = 3_600_000

_CLOCK = (
    r"(?P<hour>\d\d?)[:.h-](?P<minute>\d\d?)(?:[:.-](?P<second>\d\d?(?:[.,]\d+)?))?"
    r"\s?(?:(?P<half>[AaPp])\.?[Mm]\.?)?"
)
_ZONE = (
    r"\s?(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
    r"(?:\s?[A-Z]{2,5}|\s?\[[\w/+-]+\]|\s\([\w ]+\))?"
)
_MONTH = r"[A-Za-zÀ-ÿ]{3,10}"
_DATE = (
    rf"(?:[A-Za-z]{{2,9}},? )??(?P<a>\d{{1,4}}|{_MONTH})(?:st|nd|rd|th)?[-/. ]{{1,2}}"
    rf"(?P<b>\d\d?|{_MONTH})(?:st|nd|rd|th)?[-/., ]{{1,2}}(?P<c>\d{{4}}|\d\d?)"
)
_STAMP = rf"^{_DATE}(?:(?:[T_:-]|,? +(?:at |- )?){_CLOCK})?{_ZONE}$"
TIME_OF_DAY = r"^\d{1,3}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp]\.?[Mm]\.?)?$"
# Rarer forms, rewritten to ones that _STAMP takes. Python and polars both read these patterns.
_REWRITES = {
    r"^(\d{4})(\d\d)(\d\d)[T_ -](\d\d):?(\d\d):?(\d\d)": "${1}-${2}-${3} ${4}:${5}:${6}",
    r"^(\d{4})(\d\d)(\d\d)[T_ -](\d\d):?(\d\d)$": "${1}-${2}-${3} ${4}:${5}",
    r"^\w{3} (\w{3}) +(\d\d?) ([\d:]{8}) (?:[A-Z]+ )?(\d{4})$": "${1} ${2} ${4} ${3}",
    r"^(\d{4})[-/M](\d\d?)$": "${1}-${2}-01",
    rf"^(\d\d?|{_MONTH})[-/ ](\d{{4}})$": "${2}-${1}-01",
    r"^(\d{4}-\d\d-\d\d)[T ](\d\d)$": "${1} ${2}:00",
    **{rf"^(\d{{4}})[- ]?Q{q + 1}$": f"${{1}}-{3 * q + 1}-01" for q in range(4)},
}
ANY_STAMP = "|".join([_STAMP, TIME_OF_DAY, *_REWRITES])
_MONTH_NAMES = (
    "jan ene gen", "feb fév", "mar mär mrz mrt maa", "apr avr abr", "may mai mei mag", "jun giu",
    "jul lug", "aug aoû ago", "sep set", "oct okt ott", "nov", "dec dez déc dic",
)  # fmt: skip
_MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_COMMON_DATES = {
    None: ("%Y-%m-%d", "%Y/%m/%d"),
    "dmy": ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"),
    "mdy": ("%m/%d/%Y",),
}
_COMMON_TIMES = (
    " %H:%M",
    *(f"{t}%H:%M:%S{f}{z}" for t in " T" for f in ("", "%.f") for z in ("", "Z")),
)
_ROWS_AT_ONCE = 250_000  # bounds the memory that the general pattern takes


@dataclass(frozen=True)
class Stamps:
    """Milliseconds as floats, which hold them exactly, with NaN for unknown."""

    wall: NDArray[np.float64]
    offset: NDArray[np.float64]
    """How far the wall clock is ahead of UTC."""

    @staticmethod
    def local(wall: NDArray[np.float64]) -> "Stamps":
        return Stamps(wall, np.full(len(wall), np.nan))


def milliseconds(moments: pl.Series) -> NDArray[np.float64]:
    return moments.dt.epoch("ms").cast(pl.Float64).to_numpy(writable=True)


def parse_stamps(cells: pl.Series, order: str | None) -> Stamps:
    """`order` is "dmy", "mdy" or "ymd", for dates that do not settle it themselves."""
    stamps = Stamps.local(np.full(len(cells), np.nan))
    if common := _common_form(cells.drop_nulls().first(), order):
        form, pattern = common  # polars reads a fixed form several times faster than _STAMP
        moments = cells.str.to_datetime(form, time_unit="ms", strict=False, cache=False)
        exact = cells.str.contains(pattern).fill_null(False).to_numpy()
        stamps.wall[exact] = milliseconds(moments)[exact]
        stamps.offset[:] = 0 if form.endswith("Z") else np.nan
    unread = np.flatnonzero(np.isnan(stamps.wall) & cells.is_not_null().to_numpy())
    for start in range(0, len(unread), _ROWS_AT_ONCE):
        rest = unread[start : start + _ROWS_AT_ONCE]
        parts = _parts(cells[rest])
        stamps.wall[rest] = _days(parts, order) + _clock(parts)
        zone = _number(parts["zone_hour"]) * 60 + _number(parts["zone_minute"], 0)
        zone[(parts["sign"] == "-").fill_null(False).to_numpy()] *= -1
        zone[np.isnan(zone) & parts["utc"].is_not_null().to_numpy()] = 0
        stamps.offset[rest] = zone * 60_000
    return stamps


def _common_form(cell: object, order: str | None) -> tuple[str, str] | None:
    """The cell's strptime format, and a pattern for what is in exactly that format."""
    for date in (*_COMMON_DATES[None], *_COMMON_DATES.get(order, ())):
        for time in _COMMON_TIMES:
            pattern = re.escape(date + time).replace("%Y", r"\d{4}").replace(r"%\.f", r"\.\d+")
            pattern = "^" + re.sub("%.", r"\\d\\d", pattern).replace("\\ ", " ") + "$"
            if re.match(pattern, str(cell)):
                return date + time, pattern
    return None


def parse_times_of_day(cells: pl.Series) -> NDArray[np.float64]:
    pattern = "^" + _CLOCK.replace(r"<hour>\d\d?", r"<hour>\d{1,3}") + "$"
    parts = cells.str.extract_groups(pattern).struct.unnest()
    return np.where(parts["hour"].is_null().to_numpy(), np.nan, _clock(parts, last_hour=999))


def find_order(cells: pl.Series, day_first: bool | None) -> str | None:
    """The order of day, month and year, or None if no cell depends on it."""
    if not cells.str.contains(r"^[A-Za-z]").any():
        cells = cells.str.head(12).unique(maintain_order=True)
    dates = cells.str.extract(r"^(?:[A-Za-z]+,? )?(\d\d?[-/. ]+\d\d?[-/. ]+\d{1,4})", 1)
    dates = dates.drop_nulls().unique(maintain_order=True)
    if dates.is_empty():
        return None
    parts = _parts(dates)
    days = {order: _days(parts, order) for order in ("dmy", "mdy", "ymd")}
    readable = {order: np.isfinite(values).sum() for order, values in days.items()}
    best = [order for order in days if readable[order] == max(readable.values())]
    if not readable[best[0]]:
        return None
    if "ymd" in best and len(best) > 1:
        # Read the wrong way round, the days of 24-03-10, 24-03-11 become years.
        span = {order: np.nanmax(days[order]) - np.nanmin(days[order]) for order in best}
        if span["ymd"] * 10 < min(span[order] for order in best[:-1]):
            return "ymd"
        best.remove("ymd")
    if len(best) == 1:
        return best[0]
    if day_first is not None:
        return "dmy" if day_first else "mdy"
    if "." in dates[0]:  # nobody writes the month first with points
        return "dmy"
    raise _ambiguous(dates[0])


def calendar_days(
    year: NDArray[np.float64], month: NDArray[np.float64], day: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Milliseconds at the start of each day, and NaN where the calendar has no such day."""
    valid = (year >= 1000) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).view("M8[M]")
    first, following = (m.astype("M8[D]").view(np.int64) for m in (months, months + 1))
    return np.where(valid & (day <= following - first), (first + day - 1) * DAY_MS, np.nan)


def _parts(cells: pl.Series) -> pl.DataFrame:
    if not cells.str.contains(_STAMP).all():
        for pattern, replacement in _REWRITES.items():
            cells = cells.str.replace(pattern, replacement)
    return cells.str.extract_groups(_STAMP).struct.unnest()


def _number(cells: pl.Series, absent: float = np.nan) -> NDArray[np.float64]:
    return cells.cast(pl.Float64, strict=False).fill_null(absent).to_numpy(writable=True)


def _month_by_name(cells: pl.Series) -> NDArray[np.float64]:
    if cells.cast(pl.Int32, strict=False).null_count() == cells.null_count():
        return np.full(len(cells), np.nan)
    names = cells.str.to_lowercase().str.slice(0, 3)
    return _number(names.replace_strict(_MONTHS, default=None, return_dtype=pl.Int32))


def _days(parts: pl.DataFrame, order: str | None) -> NDArray[np.float64]:
    a, b, c = (_number(parts[name]) for name in "abc")
    named_a, named_b = _month_by_name(parts["a"]), _month_by_name(parts["b"])
    a_is_name, b_is_name = np.isfinite(named_a), np.isfinite(named_b)
    open_order = (a < 100) & np.isfinite(b)
    if order is None and (open_order & (a <= 12) & (b <= 12) & (a * b > 0)).any():
        raise _ambiguous("/".join(parts.row(int(np.argmax(open_order)))[:3]))
    year_first = (a >= 100) | (open_order & (order == "ymd"))
    month_first = a_is_name | (open_order & (b > 12 if order is None else order == "mdy"))
    a, b = np.where(a_is_name, named_a, a), np.where(b_is_name, named_b, b)
    year = np.where(year_first, a, c)
    year += np.where(year < 69, 2000, np.where(year < 100, 1900, 0))
    day = np.where(year_first, c, np.where(month_first, b, a))
    return calendar_days(year, np.where(month_first, a, b), day)


def _clock(parts: pl.DataFrame, last_hour: int = 24) -> NDArray[np.float64]:
    hour, minute = _number(parts["hour"], 0), _number(parts["minute"], 0)
    second = _number(parts["second"].str.replace(",", ".", literal=True), 0)
    afternoon = _number(parts["half"].is_in(["p", "P"]))
    hour = np.where(np.isnan(afternoon) | (hour > 12), hour, hour % 12 + 12 * afternoon)
    valid = (hour <= last_hour) & (minute < 60) & (second < 61)
    return np.where(valid, hour * HOUR_MS + minute * 60_000 + np.floor(second * 1e3 + 1e-6), np.nan)


def _ambiguous(date: str) -> HdcastError:
    return HdcastError(
        f"the date {date!r} could have the day or the month first; set --day-first or --month-first"
    )
