"""Dates and times of day as people spell them, as float milliseconds with NaN for unknown."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hdcast.errors import HdcastError
from hdcast.model.times import DAY_MS, HOUR_MS

Floats = NDArray[np.float64]

_CLOCK = (
    r"(?P<hour>\d\d?)[:.h-](?P<minute>\d\d?)(?:[:.-](?P<second>\d\d?(?:[.,]\d+)?))?"
    r"\s?(?:(?P<half>[AaPp])(?:\.?[Mm]\.?)?)?"
)
_ZONE = (
    r"\s?(?P<utc>Z|UTC|GMT)?(?:[A-Z]{0,4}(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
    r"(?:\s?[A-Z]{2,5}|\s?\[[\w/+-]+\]|\s\([\w ]+\))?"
)
_MONTH, _DAY = r"[A-Za-zÀ-ÿ]{3,10}", r"\d{1,4}(?:st|nd|rd|th)?"
DATE = (
    r"\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}|\d{4} \d\d? \d\d?|\d\d? \d\d? \d{4}"
    rf"|(?:{_DAY}[-/. ]+{_MONTH}|{_MONTH}[-/. ]+{_DAY})[-/., ]+\d{{1,4}}"
)
_MONTHLY = rf"\d{{4}}(?:[-/M]\d\d?|[- ]?Q[1-4])|(?:\d\d?[-/]|{_MONTH}[-/ ])\d{{4}}"
_STAMP = (
    rf"^(?:[A-Za-z]{{2,9}},? )??(?P<date>{DATE}|{_MONTHLY})"
    rf"(?:(?:[T_:-]|,?\s+(?:at |- |\(\w+\) )?){_CLOCK})?{_ZONE}$"
)
_UNTIL = r"(?:to|until|bis|tot|à|[-\u2013])"  # an interval counts as its start
TIME_OF_DAY = (
    r"^\d{1,3}:(?:\d\d|\d\d?:\d\d?(?:[.,]\d+)?)(?:\s?[AaPp](?:\.?[Mm]\.?)?)?"
    rf"(?: ?{_UNTIL} ?\d\d?:\d\d.*)?$"
)
# Rarer forms, rewritten to ones that _STAMP takes. Python and polars both read these patterns.
_REWRITES = {
    rf"^((?:{DATE}).*?)(?:\s{_UNTIL}\s|/)(?:{DATE})(?:[\sT].*)?$": "${1}",
    rf"^((?:{DATE}) \d\d?:\d\d)(?:-|(:\d\d)?( ?[AP]M)? {_UNTIL} )\d\d?:\d\d.*": "${1}${2}${3}",
    r"^(\d{4})(\d\d)(\d\d)[T_ -](\d\d):?(\d\d):?(\d\d)": "${1}-${2}-${3} ${4}:${5}:${6}",
    r"^(\d{4})(\d\d)(\d\d)[T_ -](\d\d):?(\d\d)$": "${1}-${2}-${3} ${4}:${5}",
    r"^\w{3} (\w{3}) +(\d\d?) ([\d:]{8}) (?:[A-Z]+ )?(\d{4})$": "${1} ${2} ${4} ${3}",
    r"^(\d{4}-\d\d-\d\d)[T ](\d\d)$": "${1} ${2}:00",
}
ANY_STAMP = "|".join([_STAMP, TIME_OF_DAY, *_REWRITES])
_MONTH_NAMES = (
    "jan ene gen", "feb fév", "mar mär mrz mrt maa", "apr avr abr", "may mai mei mag", "jun giu",
    "jul lug", "aug aoû ago", "sep set", "oct okt ott", "nov", "dec dez déc dic",
)  # fmt: skip
_MONTHS = {name: str(n) for n, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_COMMON = re.compile(r"(\d+)([-/.])\d\d?\2(\d+)(?:([ T])\d\d?:\d\d(:\d\d)?(\.\d+)?(Z)?)?")
_YEAR_1000 = -30_610_224_000_000
_ROWS_AT_ONCE = 250_000  # bounds the memory that the general pattern takes


def parse_stamps(cells: pl.Series, order: str | None) -> tuple[Floats, Floats]:
    """The wall-clock times and how far they are ahead of UTC. `order` is like "dmy"."""
    wall, offset = np.full((2, len(cells)), np.nan)
    if form := _common_form(str(cells.drop_nulls().first()), order):
        # polars reads a fixed form several times faster than _STAMP
        wall = as_floats(cells.str.to_datetime(form, time_unit="ms", strict=False, cache=False))
        wall[wall < _YEAR_1000], offset[:] = np.nan, 0 if form.endswith("Z") else np.nan
    unread = np.flatnonzero(np.isnan(wall) & cells.is_not_null().to_numpy())
    for start in range(0, len(unread), _ROWS_AT_ONCE):
        text = cells[rest := unread[start : start + _ROWS_AT_ONCE]]
        for rewrite in _REWRITES.items() if text.str.contains("|".join(_REWRITES)).any() else ():
            text = text.str.replace(*rewrite)
        parts = text.str.extract_groups(_STAMP).struct.unnest()
        dates = parts["date"].drop_nulls().unique()
        days = parts["date"].replace_strict(dates, _days(dates, order), default=None)
        wall[rest] = as_floats(days) + _clock(parts, last_hour=24)
        zone = as_floats(parts["zone_hour"]) * 60 + as_floats(parts["zone_minute"], 0)
        zone[np.isnan(zone) & parts["utc"].is_not_null().to_numpy()] = 0
        offset[rest] = zone * np.where(parts["sign"].eq_missing("-"), -60_000, 60_000)
    return wall, offset


def _common_form(cell: str, order: str | None) -> str | None:
    """The cell's strptime format, if it is a usual one."""
    if not (match := _COMMON.fullmatch(cell)) or 4 not in (len(match[1]), len(match[3])):
        return None
    first, mark, _, space, second, fraction, zone = match.groups("")
    fields = "Ymd" if len(first) == 4 else (order or "").replace("y", "Y")
    time = space + "%H:%M" * bool(space) + ":%S" * bool(second) + "%.f" * bool(fraction) + zone
    return mark.join(f"%{field}" for field in fields) + time if fields else None


def parse_times_of_day(cells: pl.Series) -> Floats:
    distinct = cells.unique()
    pattern = "^" + _CLOCK.replace(r"<hour>\d\d?", r"<hour>\d{1,3}").replace("[:.-]", "[:.]")
    parts = distinct.str.extract_groups(pattern).struct.unnest()
    times = np.where(parts["hour"].is_null(), np.nan, _clock(parts, last_hour=999))
    return as_floats(cells.replace_strict(distinct, times))


def find_order(cells: pl.Series, day_first: bool | None) -> str | None:
    """The order of day, month and year, or None if no cell depends on it."""
    if not cells.str.contains(r"^[A-Za-z]").any():
        cells = cells.str.head(12).unique(maintain_order=True)
    dates = cells.str.extract(r"^(?:[A-Za-z]+,? )?(\d\d?[-/. ]+\d\d?[-/. ]+\d{1,4})", 1)
    dates = dates.drop_nulls().unique(maintain_order=True).head(2000)
    days = {order: _days(dates, order) for order in ("dmy", "mdy", "ymd")}
    readable = {order: np.isfinite(values).sum() for order, values in days.items()}
    best = [order for order in days if 0 < readable[order] == max(readable.values())]
    if "ymd" in best[1:]:
        # Read the wrong way round, the days of 24-03-10, 24-03-11 become years.
        *others, span = (np.nanmax(days[order]) - np.nanmin(days[order]) for order in best)
        best = ["ymd"] if span * 10 < min(others) else best[:-1]
    if len(best) < 2:
        return best[0] if best else None
    if day_first is None and "." not in dates[0]:  # nobody writes the month first with points
        raise _ambiguous(dates[0])
    return "mdy" if day_first is False else "dmy"


def _days(dates: pl.Series, order: str | None) -> Floats:
    return calendar_days(*np.reshape([_fields(date, order) for date in dates], (-1, 3)).T)


def _fields(date: str, order: str | None) -> list[int]:
    """The year, the month and the day."""
    numbers = re.findall(r"\d+", date)
    if name := re.search(r"(?i)[a-zÀ-ÿ]{3}", date):
        numbers.insert(1, _MONTHS.get(name[0].lower(), "0"))
    if len(numbers) == 2:  # a month or a quarter
        year, part = sorted(numbers, key=len, reverse=True)
        numbers = [year, str(3 * int(part) - 2) if "Q" in date else part, "1"]
    first, second, _ = values = [*map(int, numbers)]
    if first > 99 or name:
        order = "ymd" if first > 99 else "dmy"
    elif order is None and 0 < first <= 12 and 0 < second <= 12:
        raise _ambiguous(date)
    return [values[(order or ("mdy" if second > 12 else "dmy")).index(part)] for part in "ymd"]


def calendar_days(year: Floats, month: Floats, day: Floats) -> Floats:
    """Milliseconds at the start of each day, and NaN where the calendar has no such day."""
    year = year + np.select([year < 69, year < 100], [2000, 1900])
    valid = (year >= 1000) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).view("M8[M]")
    first, following = (m.astype("M8[D]").view(np.int64) for m in (months, months + 1))
    return np.where(valid & (day <= following - first), (first + day - 1) * DAY_MS, np.nan)


def as_floats(cells: pl.Series, absent: float = np.nan) -> Floats:
    if cells.dtype == pl.Datetime:
        return np.floor((cells.to_numpy() - np.datetime64(0, "ms")) / np.timedelta64(1, "ms"))
    return np.nan_to_num(cells.cast(pl.Float64, strict=False).to_numpy(), nan=absent)


def _clock(parts: pl.DataFrame, last_hour: int) -> Floats:
    hour, minute = as_floats(parts["hour"], 0), as_floats(parts["minute"], 0)
    second = as_floats(parts["second"].str.replace(",", ".", literal=True), 0)
    afternoon = as_floats(parts["half"].is_in(["p", "P"]))
    hour = np.where(np.isnan(afternoon) | (hour > 12), hour, hour % 12 + 12 * afternoon)
    valid = (hour <= last_hour) & (minute < 60) & (second < 61)
    return np.where(valid, hour * HOUR_MS + minute * 60_000 + np.floor(second * 1e3 + 1e-6), np.nan)


def _ambiguous(date: str) -> HdcastError:
    return HdcastError(
        f"the date {date!r} could have the day or the month first; set --day-first or --month-first"
    )
