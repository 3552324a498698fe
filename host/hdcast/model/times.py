"""Times and durations, which the host keeps in milliseconds, as text for people."""

import numpy as np

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
MONTH_MS = 2_629_746_000  # the Gregorian mean
_UNITS = {"year": 12 * MONTH_MS, "month": MONTH_MS, "day": DAY_MS, "h": HOUR_MS, "min": 60_000}


def describe_duration(ms: int) -> str:
    for name, size in _UNITS.items():
        if ms % size == 0 or (name == "day" and ms > 3 * DAY_MS):
            count = round(ms / size)
            return f"{count:,} {name}" + ("s" if count != 1 and size >= DAY_MS else "")
    return f"{ms / 1000:g} s" if ms < HOUR_MS else f"{ms / HOUR_MS:.1f} h"


def describe_time(ms: int) -> str:
    return str(np.datetime64(int(ms), "ms").astype("M8[s]")).replace("T", " ")
