"""Finding the columns that tell the time, and reading them."""

import re
import zoneinfo
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from hdcast.errors import HdcastError
from hdcast.logs import dates
from hdcast.logs.dates import Floats
from hdcast.logs.log import Request
from hdcast.logs.names import Names, named_like, simplified
from hdcast.logs.numbers import MISSING_NUMBER, Spelling, spread
from hdcast.model.times import DAY_MS, HOUR_MS

UNIT_MS = {"us": 0.001, "ms": 1, "s": 1000, "min": 60_000, "h": HOUR_MS, "day": DAY_MS}
_UNITS = (
    r"(?P<us>us|µs|micros|microseconds)|(?P<ms>ms|msec|millis|milliseconds)"
    r"|(?P<s>s|secs?|seconds)|(?P<min>mins?|minutes)|(?P<h>h|hours)|(?P<day>days)"
)
_TIME_NAME = (
    r"(?:unix|epoch|elapsed|utc|local)?(?:date|datum|time|timestamp|datetime|uptime|zeit|tijd)"
    r"(?:utc|unix|epoch)?|ts|ds|epoch|unix|elapsed|createdat"
)
# The parts of a stamp that may have a column each: their names, and their largest values.
_PARTS = {
    "year": ("year|yy|yyyy|yr|jahr|jaar", 2100),
    "month": ("month|mm|mo|mon|monat|maand", 12),
    "date": ("day|dd|dy|tag|dag|doy|jd|jday|dayofyear|julian(?:day)?", 366),
    "h": ("(?:hour|hh|hr|hhmm|hrmi?n|hourmin(?:ute)?|time|stunde|uur)(?:utc|.st)?", 2400),
    "min": ("minute|mm|mn|min", 59),
    "s": ("second|ss|sec", 60),
}
_DIGITS = r"(?:19|20)\d\d(?:0[1-9]|1[012])(?:(?:0[1-9]|[12]\d|3[01])(?:[0-5]\d){0,3})"
HOW = {"epoch": "counted from 1970", "serial": "spreadsheet days", "time of day": "no date"}
HOW |= {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
HOW |= {unit: f"counted in {unit}" for unit in UNIT_MS}
_SPREADSHEET_1970 = 25569
_LAST_MS = 253_402_300_800_000  # the year 10000


@dataclass
class Clock:
    """Reads the time of each row, as the sum of its columns. Give it a table's blocks in order."""

    columns: dict[str, str]
    """From the kind of each column, such as "text", "epoch" or a key of UNIT_MS, to its name."""
    spelling: Spelling
    timezone: str | None = None
    order: str | None = None
    restarts: bool = False
    _last: float = field(default=np.nan, init=False)
    _carried: float = field(default=0, init=False)

    @property
    def kind(self) -> str:
        return next(iter(self.columns))

    def read(self, block: pl.DataFrame, counts: Counter[str]) -> tuple[Floats, Floats]:
        """The wall-clock times, and how far they are ahead of UTC where that is known."""
        wall, offset = np.zeros(len(block)), np.full(len(block), np.nan)
        for kind, name in self.columns.items():
            if kind == "text":
                wall, offset = dates.parse_stamps(block[name].cast(pl.String), self.order)
            elif kind not in ("month", "date"):
                wall += self._milliseconds(kind, block[name], block)
        wall[~(np.abs(wall) < _LAST_MS)] = np.nan
        if self.restarts:
            self._carry_on(wall)
        else:
            counts["stamps of 00:00 that end their day, read as 24:00"] += self._end_days(wall)
        if self.kind == "epoch" or named_like(r".*(?:utc|gmt)", self.columns.values()):
            offset[np.isnan(offset)] = 0
        if self.timezone and (zoned := np.isfinite(wall + offset)).any():
            utc = (wall - offset)[zoned]
            moments = pl.Series(utc.astype(np.int64)).cast(pl.Datetime("ms", "UTC"))
            local = moments.dt.convert_time_zone(self.timezone).dt.replace_time_zone(None)
            wall[zoned] = dates.as_floats(local)
            offset[zoned] = wall[zoned] - utc
        return wall, offset

    def _milliseconds(self, kind: str, cells: pl.Series, block: pl.DataFrame) -> Floats:
        if kind == "time of day":
            return dates.parse_times_of_day(cells.cast(pl.String))
        values = dates.as_floats(cells) if kind == "moment" else self.spelling.numbers(cells)[0]
        if kind == "epoch":  # seconds, or thousandths of them until the date is plausible
            thousands = (np.log10(np.maximum(np.abs(values), 1e8)) - 8) // 3
            return np.round(values * 1000.0 ** (1 - thousands))
        if kind == "serial":  # spreadsheets print too few digits for milliseconds
            return np.round((values - _SPREADSHEET_1970) * 86_400) * 1000
        if kind == "hhmm":
            return values // 100 * HOUR_MS + values % 100 * 60_000
        if kind == "digits":
            for digits in (6, 8, 10, 12):
                values = np.where(values < 10**digits, values * 100 + (digits == 6), values)
            month, day, *time = (values // 10**power % 100 for power in (8, 6, 4, 2, 0))
            within_day = np.dot((HOUR_MS, 60_000, 1000), time)
            return dates.calendar_days(values // 1e10, month, day) + within_day
        if kind == "year":
            names, ones = map(self.columns.get, ("month", "date")), np.ones(len(values))
            month, day = (self.spelling.numbers(block[n])[0] if n else ones for n in names)
            of_month = day if "month" in self.columns else ones  # or else it counts in the year
            return dates.calendar_days(values, month, of_month) + (day - of_month) * DAY_MS
        return np.round(values * UNIT_MS.get(kind, 1))

    def _carry_on(self, wall: Floats) -> None:
        """Past midnight, or past a restart of a counter."""
        values = np.r_[self._last, wall[known := np.isfinite(wall)]]
        before, after = values[:-1], values[1:]
        if self.kind == "time of day":  # further back than daylight saving goes
            lost = np.where(before - after > 1.5 * HOUR_MS, DAY_MS, 0.0)
        else:
            lost = np.where((after < before / 2) & (after >= 0), before, 0.0)
        wall[known] = after + self._carried + np.cumsum(lost)
        self._last, self._carried = values[-1], self._carried + lost.sum()

    def _end_days(self, wall: Floats) -> int:
        """Some meters date 00:00 as the day that it ends: between that evening and the next day."""
        within_day = wall - np.floor(wall / DAY_MS) * DAY_MS
        midnights, others = np.flatnonzero(within_day == 0), np.flatnonzero(within_day > 0)
        around, place = np.r_[self._last, wall[others], np.nan], np.searchsorted(others, midnights)
        self._last = around[-2]
        near, far = np.sort([around[place], around[place + 1]], axis=0) - wall[midnights]
        ending = midnights[(near >= DAY_MS / 2) & (near < DAY_MS) & ~(far < DAY_MS)]
        if len(ending) * 2 <= len(midnights) or not (_rises(around) or _rises(-around)):
            return 0
        wall[ending] += DAY_MS
        return len(ending)


def time_kind(column: pl.Series) -> str | None:
    """ "text", "moment" or "time of day" if most filled cells are such."""
    if column.dtype != pl.String:
        return "moment" if column.dtype == pl.Datetime else None
    if column.drop_nulls().head(5).cast(pl.Float64, strict=False).null_count() == 0:
        return None
    sample = spread(column)
    sample = sample.filter(~sample.str.to_lowercase().is_in(list(MISSING_NUMBER)))
    if sample.str.contains(dates.TIME_OF_DAY).sum() * 2 > len(sample):
        return "time of day"
    sample = sample.gather_every(len(sample) // 50 + 1)
    return "text" if sample.str.contains(dates.ANY_STAMP).sum() * 2 > len(sample) else None


def find_clock(
    sample: pl.DataFrame, names: Names, free: list[str], request: Request, spelling: Spelling
) -> Clock | None:
    """The clock of a table: the one that `request` names, or one among the `free` columns."""
    if request.timezone and request.timezone not in zoneinfo.available_timezones():
        raise HdcastError(
            f"unknown time zone {request.timezone!r}; set --timezone to one like Europe/Berlin"
        )
    columns = names.several(request.time) if request.time else []
    if not columns and (request.time or "").lower() != "none":
        if request.time and not request.resolved:
            raise names.absent(request.time, "--time")
        columns = _dating(sample, free, spelling) or _counting(sample, free, spelling)
    if not columns:
        return None
    first = sample[columns[0]]
    kind = time_kind(first) or _number_kind(first, spelling, request.time_unit)
    kind = "year" if kind in UNIT_MS and columns[1:] else kind
    order = dates.find_order(first, request.day_first) if kind == "text" else None
    clock = Clock({kind: columns[0]}, spelling, request.timezone, order)
    if kind in (*UNIT_MS, "time of day"):
        clock.restarts = _rises(Clock(clock.columns, spelling).read(sample[:100_000], Counter())[0])
    parts = list(_PARTS)[1 if kind == "year" else 3 :]
    for name in columns[1:]:  # each is the part that it is named as, or else the next
        part = next((part for part in parts if named_like(_PARTS[part][0], [name])), parts[0])
        parts = parts[parts.index(part) + 1 :] or parts
        if part == "h" and spelling.unit_if_numeric(sample[name]) != "":
            part = "time of day"
        hhmm = request.time_unit == "hhmm" or (spelling.numbers(spread(sample[name]))[0] > 25).any()
        clock.columns["hhmm" if part == "h" and hhmm else part] = name
    return clock


def _dating(sample: pl.DataFrame, free: list[str], spelling: Spelling) -> list[str]:
    """The finest stamps, or else the columns of a date, with any that tell the time of that day."""
    kinds = {name: kind for name in free if (kind := time_kind(sample[name]))}
    times_of_day = [name for name in kinds if kinds[name] == "time of day"][:1]
    distinct = {n: sample[n][:100_000].n_unique() for n in kinds if kinds[n] != "time of day"}
    finest = [name for name in distinct if distinct[name] >= 0.9 * max(distinct.values())]
    digits = [n for n in named_like("date|datum|yyyymmdd", free) if _all_match(sample[n], r"\d{8}")]
    columns = [*named_like(_TIME_NAME, finest), *finest, *digits][:1]

    def add(part: str) -> bool:
        pattern, largest = _PARTS[part]
        for name in named_like(pattern, (name for name in free if name not in columns)):
            values = spelling.numbers(spread(sample[name]))[0]
            if np.isin(values, range(largest + 1)).sum() > 0.9 * len(values):
                columns.append(name)
                return True
        return False

    if not columns and add("year"):
        monthly, daily = add("month"), add("date")
        if not daily:
            return columns if monthly else times_of_day
    elif not columns or not _all_match(sample[columns[0]], r"[^:]*(?:[ T]0?0:00[^1-9]*)?"):
        return columns or times_of_day
    if not times_of_day and sample[columns][:10_000].is_duplicated().any():
        all(map(add, ("h", "min", "s")))
    return columns + times_of_day


def _all_match(cells: pl.Series, pattern: str) -> bool:
    matches = spread(cells).cast(pl.String).str.contains(rf"^(?:{pattern})(?:\.0)?$")
    return matches.sum() > 0.9 * len(matches)


def _counting(sample: pl.DataFrame, free: list[str], spelling: Spelling) -> list[str]:
    """A column of numbers that is named like a time, or a first column of stamps as numbers."""
    pattern = f"(?:{_TIME_NAME})(?:in)?(?:{_UNITS})?"
    timely = [name for name in free if named_like(pattern, [re.sub(r"^\w+\.\b", "", name)])]
    likely = named_like(f"t(?:{_UNITS})?|millis|micros|ms|seconds|year", free)
    for cells in (sample[name] for name in free if name in (*timely, *likely, free[0])):
        named, values = cells.name in timely, spelling.numbers(cells)[0]
        textual = np.isnan(values).sum() * 2 > len(values)
        if textual and not (named and _all_match(cells, r".*\d.*")):
            continue
        kind, steps = _number_kind(cells, spelling, None), np.diff(values)
        coarse = steps[steps > 0] * UNIT_MS.get(kind, 1) > 0.999  # finer steps would look repeated
        dated = kind in ("epoch", "digits") or (kind == "year" and all(steps))
        usable = named or ((dated or (kind in UNIT_MS and cells.name in likely)) and _rises(values))
        if usable and (kind not in UNIT_MS or coarse.sum() * 2 > len(coarse)):
            return [cells.name]
    return []


def _number_kind(cells: pl.Series, spelling: Spelling, unit: str | None) -> str:
    values = spelling.numbers(cells[:100_000])[0]
    if np.isnan(values).mean() > 0.5:
        raise HdcastError(
            f"column {cells.name!r} holds {str(cells.drop_nulls().first())[:80]!r}, which is not a "
            "time that hdcast reads; write times like 2024-01-31 14:30:00, or set --time to "
            "another column or to none"
        )
    if unit in UNIT_MS:
        return unit
    low, middle, high = np.nanquantile(values, [0.05, 0.5, 0.95], method="nearest")
    yearly = named_like(f"date|{_PARTS['year'][0]}" + "|time" * bool(low < high), [cells.name])
    if yearly and 1700 <= low <= high <= 2100 and _all_match(cells, r"\d+"):
        return "year"
    if _all_match(cells, _DIGITS + "?" * len(named_like("date|month", [cells.name]))):
        return "digits"
    if any(6e8 <= middle / 1000**power < 4.2e9 for power in range(4)):
        return "epoch"
    counted = re.fullmatch(f"(?:{_TIME_NAME}|t)?(?:in)?(?:{_UNITS})", simplified(cells.name))
    if counted and unit is None:
        return str(counted.lastgroup)
    daily = (np.abs(np.diff(values)) > 31).sum() * 2 < len(values)
    return "serial" if unit == "serial" or (20_000 <= low <= high <= 60_000 and daily) else "s"


def _rises(values: Floats) -> bool:
    return bool((np.diff(values[np.isfinite(values)]) < 0).sum() <= len(values) // 10)
