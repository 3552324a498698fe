"""The largest logs that are read."""

from hdcast.errors import HdcastError

LIMITS = {
    "rows": (20_000_000, "use a part of it"),
    "cells": (500_000_000, "use a part of it"),
    "columns": (20_000, "keep the ones you need"),
    "series": (10_000, "split it, or name another column with --series"),
    "characters in a line": (1_000_000, "check that it is a CSV file"),
    "characters of one JSON document": (500_000_000, "save it as JSON Lines"),
    "bytes when unpacked": (2_000_000_000, "save it as CSV"),
}


def check(count: int, what: str) -> None:
    limit, remedy = LIMITS[what]
    if count > limit:
        raise HdcastError(f"the log has more than {limit:,} {what}; {remedy}")


def check_held(rows: int, columns: int) -> None:
    check(columns, "columns")
    check(rows, "rows")
    check(rows * columns, "cells")
