"""The part of a log that --from and --until choose."""

import datetime
import re

import numpy as np
from numpy.typing import NDArray

from hdcast.errors import HdcastError
from hdcast.logs import Log
from hdcast.model.times import describe_time

Bound = str | int | datetime.date | None
"""A date such as "2018-04" or "2018-04-01 06:00", a share such as "70%", or, in a log that has
no time, a row number from 1."""

_DATE = re.compile(r"\d{4}(-\d\d(-\d\d([ T]\d\d(:\d\d(:\d\d(\.\d{1,6})?)?)?)?)?)?")


def find_span(log: Log, start: Bound, until: Bound) -> slice:
    """The entries from `start` to `until`. Both count whole: until "2018-03" includes all March."""
    inside = np.ones(len(log), bool)
    if start is not None:
        inside &= ~_before(log, str(start).strip(), "--from", inclusive=False)
    if until is not None:
        inside &= _before(log, str(until).strip(), "--until", inclusive=True)
    if not inside.any():
        raise HdcastError(
            f"no rows lie within --from and --until; the data runs {describe_span(log)}"
        )
    return slice(int(inside.argmax()), len(log) - int(inside[::-1].argmax()))


def describe_span(log: Log) -> str:
    if log.time is None:
        return f"from row {log.row.min() + 1:,} to row {log.row.max() + 1:,}"
    return f"from {describe_time(log.time.min())} to {describe_time(log.time.max())}"


def _before(log: Log, bound: str, option: str, inclusive: bool) -> NDArray[np.bool_]:
    if share := re.fullmatch(r"(100|\d{1,2}(?:\.\d+)?) ?%", bound):
        group = len(log.series_names) if log.wide else 1
        return np.arange(len(log)) < round(len(log) // group * float(share[1]) / 100) * group
    if log.time is None:
        if not re.fullmatch(r"\d{1,15}", bound):
            raise HdcastError(
                f"{option} {bound!r} cannot be placed: no time was read (regression reads none); "
                "give a row number, or a share such as 70%"
            )
        return log.row < int(bound) - 1 + inclusive
    try:
        # NumPy alone would take an offset from UTC, which local wall-clock time cannot honour.
        moment = np.datetime64(bound) if _DATE.fullmatch(bound) else None
    except ValueError:
        moment = None
    if moment is None:
        raise HdcastError(
            f"{option} {bound!r} is not a date; write it as 2018-04, 2018-04-01 or "
            "'2018-04-01 06:00', or give a share such as 70%"
        )
    return log.time < (moment + int(inclusive)).astype("datetime64[ms]").astype(np.int64)
