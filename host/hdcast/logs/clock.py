"""Finding the columns that tell the time, and reading them."""

import re
import zoneinfo
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hdcast.errors import HdcastError
from hdcast.logs import dates
from hdcast.logs.dates import DAY_MS, HOUR_MS, Stamps
from hdcast.logs.log import Request
from hdcast.logs.names import Names, listed, simplified
from hdcast.logs.numbers import MISSING_NUMBER, Spelling, spread
from hdcast.logs.tables import Block

UNIT_MS = {"us": 0.001, "ms": 1, "s": 1000, "min": 60_000, "h": HOUR_MS, "day": DAY_MS}
_UNIT_NAMES = {
    "us": "us|µs|micros|microseconds",
    "ms": "ms|msec|millis|milliseconds",
    "s": "s|secs?|seconds",
    "min": "mins?|minutes",
    "h": "h|hours",
    "day": "days",
}
_TIME_NAME = (
    r"(?:unix|epoch|elapsed|utc|local)?(?:date|datum|time|timestamp|datetime|uptime|zeit|tijd)"
    r"(?:utc|unix|epoch)?|ts|ds|epoch|unix|elapsed|createdat"
)
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_SPREADSHEET_1970 = 25569
_LAST_MS = 253_402_300_800_000  # the year 10000


@dataclass
class Clock:
    """Reads the time of each row. Give it a table's blocks in order."""

    columns: list[str]
    kind: str
    """"text", "moment", "time of day", "calendar", "digits", "epoch", "serial" or a UNIT_MS key."""
    spelling: Spelling
    timezone: str | None = None
    order: str | None = None
    restarts: bool = False
    _last: float = field(default=np.nan, init=False)
    _carried: float = field(default=0, init=False)

    def read(self, block: Block) -> Stamps:
        stamps = self._as_written([block[name] for name in self.columns])
        stamps.wall[~(np.abs(stamps.wall) < _LAST_MS)] = np.nan
        zoned = np.isfinite(stamps.wall + stamps.offset)
        if self.timezone and zoned.any():
            utc = (stamps.wall - stamps.offset)[zoned]
            moments = pl.Series(utc.astype(np.int64)).cast(pl.Datetime("ms", "UTC"))
            local = moments.dt.convert_time_zone(self.timezone).dt.replace_time_zone(None)
            stamps.wall[zoned] = dates.milliseconds(local)
            stamps.offset[zoned] = stamps.wall[zoned] - utc
        return stamps

    def _as_written(self, columns: list[pl.Series]) -> Stamps:
        if self.kind == "text":
            return dates.parse_stamps(_joined(columns), self.order)
        if self.kind == "moment":
            return Stamps.local(dates.milliseconds(columns[0]))
        if self.kind == "time of day":
            return Stamps.local(self._unwrapped(dates.parse_times_of_day(columns[0])))
        parts = [_numbers(column, self.spelling) for column in columns]
        values = parts[0]
        if self.kind == "epoch":  # seconds, or thousandths of them until the date is plausible
            with np.errstate(divide="ignore"):
                thousands = np.maximum((np.log10(np.abs(values)) - 8) // 3, 0)
            return Stamps(np.round(values * 1000.0 ** (1 - thousands)), np.zeros(len(values)))
        if self.kind == "serial":  # spreadsheets print too few digits for milliseconds
            return Stamps.local(np.round((values - _SPREADSHEET_1970) * 86_400) * 1000)
        if self.kind == "digits":
            for digits in (6, 8, 10, 12):
                padding = 1 if digits == 6 else 0
                values = np.where(values < 10**digits, values * 100 + padding, values)
            parts = [values // 1e10, *(values // 10**power % 100 for power in (8, 6, 4, 2, 0))]
        if self.kind in ("digits", "calendar"):
            year, month, day = [*parts, np.ones(len(values)), np.ones(len(values))][:3]
            within = sum(p * ms for p, ms in zip(parts[3:], (HOUR_MS, 60_000, 1000), strict=False))
            return Stamps.local(dates.calendar_days(year, month, day) + within)
        return Stamps.local(self._unwrapped(np.round(values * UNIT_MS[self.kind])))

    def _unwrapped(self, wall: NDArray[np.float64]) -> NDArray[np.float64]:
        """Carry on past midnight, or past a restart of a counter."""
        known = np.isfinite(wall)
        if not self.restarts or not known.any():
            return wall
        values = wall[known]
        before = np.concatenate([[self._last], values[:-1]])
        if self.kind == "time of day":
            lost = np.where(before - values > DAY_MS / 2, DAY_MS, 0.0)
        else:
            lost = np.where((values < before / 2) & (values >= 0), before, 0.0)
        carried = self._carried + np.cumsum(lost)
        self._last, self._carried = values[-1], carried[-1]
        wall[known] = values + carried
        return wall


def time_kind(column: pl.Series) -> str | None:
    """ "text", "moment" or "time of day" if most filled cells are such."""
    if column.dtype != pl.String:
        return "moment" if column.dtype == pl.Datetime else None
    sample = column.drop_nulls().head(5)
    if sample.cast(pl.Float64, strict=False).null_count() == 0:
        return None
    sample = spread(column)
    sample = sample.filter(~sample.str.to_lowercase().is_in(list(MISSING_NUMBER)))
    if sample.str.contains(dates.TIME_OF_DAY).sum() * 2 > len(sample):
        return "time of day"
    sample = sample.gather_every(len(sample) // 50 + 1)
    if sample.str.contains(dates.ANY_STAMP).sum() * 2 <= len(sample):
        return None
    readable = (dates.parse_stamps(sample, order).wall for order in ("dmy", "mdy", "ymd"))
    return "text" if any(np.isfinite(wall).any() for wall in readable) else None


def find_clock(
    sample: Block, names: Names, taken: set[str], request: Request, spelling: Spelling
) -> Clock | None:
    """The clock of a table, among the columns that are not `taken` as readings."""
    if request.timezone and request.timezone not in zoneinfo.available_timezones():
        raise HdcastError(
            f"unknown time zone {request.timezone!r}; set --timezone to one like Europe/Berlin"
        )
    columns = names.several(request.time) if request.time else None
    if columns is None and request.time and request.time.lower() == "none":
        return None
    if columns is None and request.time and not request.resolved:
        raise names.absent(request.time, "--time")
    free = [name for name in names.names if name not in taken]
    columns = columns or _stamp_columns(sample, free) or _counting_columns(sample, free, spelling)
    if not columns:
        return None
    cells = [sample[name] for name in columns]
    clock = Clock(columns, "text", spelling, request.timezone)
    kind = time_kind(cells[0])
    if kind == "text" or (len(cells) == 2 and time_kind(cells[1]) == "time of day"):
        clock.order = dates.find_order(cells[0].cast(pl.String), request.day_first)
    elif kind:
        clock.kind, clock.restarts = kind, kind == "time of day"
        if clock.restarts:
            clock.restarts = _mostly_rising(dates.parse_times_of_day(cells[0]))
    elif len(cells) > 1:
        clock.kind = "calendar"
    else:
        values = _numbers(cells[0], spelling)
        if np.isnan(values).mean() > 0.5:
            raise _not_times(columns[0], cells[0])
        unit = "ms" if cells[0].dtype == pl.Duration else request.time_unit
        clock.kind = _number_kind(columns[0], values[np.isfinite(values)], unit)
        clock.restarts = _mostly_rising(values)
    return clock


def _not_times(name: str, cells: pl.Series) -> HdcastError:
    examples = listed(cells.drop_nulls().head(1).cast(pl.String).to_list()) or "nothing"
    return HdcastError(
        f"column {name!r} holds {examples}, which is not a time that hdcast reads; write times "
        "like 2024-01-31 14:30:00, or set --time to another column or to none"
    )


def _stamp_columns(sample: Block, free: list[str]) -> list[str]:
    kinds = {name: kind for name in free if (kind := time_kind(sample[name]))}
    times_of_day = [name for name in kinds if kinds[name] == "time of day"]
    dated = [name for name in kinds if name not in times_of_day]
    if not dated:
        if times_of_day:  # perhaps beside dates such as 20240131
            days = [name for name in free if simplified(name) in ("date", "datum")]
            return [*(name for name in days[:1] if name not in kinds), times_of_day[0]]
        return []
    distinct = {name: sample[name].head(100_000).n_unique() for name in dated}
    finest = [name for name in dated if distinct[name] >= 0.9 * max(distinct.values())]
    best = next((name for name in finest if re.fullmatch(_TIME_NAME, simplified(name))), finest[0])
    days_only = kinds[best] == "text" and not spread(sample[best]).str.contains(r"\d:\d").any()
    if days_only and times_of_day:
        return [best, times_of_day[0]]
    hours = [name for name in free if simplified(name) in ("hour", "hr")]
    return [best, hours[0]] if days_only and hours else [best]


def _counting_columns(sample: Block, free: list[str], spelling: Spelling) -> list[str]:
    simple = {simplified(name): name for name in reversed(free)}
    calendar = []
    for part in _CALENDAR:
        if part not in simple or spelling.unit_if_numeric(sample[simple[part]]) is None:
            break
        calendar.append(simple[part])
    if len(calendar) > 1:
        return calendar
    units = "|".join(_UNIT_NAMES.values())
    for name in free:
        timely = re.fullmatch(f"(?:{_TIME_NAME})(?:in)?(?:{units})?", simplified(name))
        likely = re.fullmatch(f"t(?:{units})?|millis|micros|ms|seconds|year", simplified(name))
        if not (timely or likely or name == free[0]) or sample[name].null_count() == len(
            sample[name]
        ):
            continue
        if sample[name].dtype != pl.Duration and spelling.unit_if_numeric(sample[name]) is None:
            if timely and spread(sample[name]).str.contains(r"\d").all():
                raise _not_times(name, sample[name])
            continue
        values = _numbers(sample[name], spelling)
        values = values[np.isfinite(values)]
        if not len(values):
            continue
        kind = _number_kind(name, values, "ms" if sample[name].dtype == pl.Duration else None)
        steps = np.diff(values)
        if kind in UNIT_MS:
            coarse = steps[steps > 0] * UNIT_MS[kind] > 0.999  # finer steps would look repeated
            usable = (timely or likely) and coarse.any() and coarse.mean() > 0.5
            if usable and (timely or _mostly_rising(values)):
                return [name]
        elif timely or _look_like_stamps(values, kind):
            return [name]
    return []


def _look_like_stamps(values: NDArray[np.float64], kind: str) -> bool:
    if kind == "calendar":
        return bool((np.diff(values) > 0).all())
    return kind in ("epoch", "digits") and _mostly_rising(values)


def _number_kind(name: str, values: NDArray[np.float64], unit: str | None) -> str:
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95], method="nearest")
    whole = bool((values == np.round(values)).all())
    yearly = simplified(name) in ("year", "date") or (simplified(name) == "time" and low < high)
    if whole and yearly and unit is None and 1700 <= low <= high <= 2100:
        return "calendar"
    digits = r"(?:19|20)\d\d(?:0[1-9]|1[012])(?:(?:0[1-9]|[12]\d|3[01])(?:[0-5]\d){0,3})"
    digits += "?" if simplified(name) in ("date", "month") else ""
    some = values[:: len(values) // 50 + 1]
    if whole and unit not in UNIT_MS and all(re.fullmatch(digits, f"{v:.0f}") for v in some):
        return "digits"
    if any(6e8 <= middle / 1000**power < 4.2e9 for power in range(4)) and unit not in UNIT_MS:
        return "epoch"
    if unit in UNIT_MS or unit == "serial":
        return str(unit)
    for unit, pattern in _UNIT_NAMES.items():
        if re.fullmatch(f"(?:{_TIME_NAME}|t)?(?:in)?(?:{pattern})", simplified(name)):
            return unit
    steps = np.abs(np.diff(values))
    daily = not len(steps) or np.median(steps) <= 31
    return "serial" if 20_000 <= low <= high <= 60_000 and daily else "s"


def _mostly_rising(values: NDArray[np.float64]) -> bool:
    return bool((np.diff(values[np.isfinite(values)]) < 0).sum() <= len(values) // 10)


def _numbers(column: pl.Series, spelling: Spelling) -> NDArray[np.float64]:
    if column.dtype == pl.Duration:
        column = column.dt.total_milliseconds()
    return Spelling(spelling.decimal).numbers(column)[0]


def _joined(columns: list[pl.Series]) -> pl.Series:
    if len(columns) == 1:
        return columns[0]
    day, time = (column.cast(pl.String) for column in columns[:2])
    return day.str.strip_suffix(".0") + " " + time.str.replace(r"^(\d\d?)(?:\.0)?$", "${1}:00")
