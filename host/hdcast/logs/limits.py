"""The largest logs that are read."""

from hdcast.errors import HdcastError

MAX_ROWS = 20_000_000
MAX_CELLS = 500_000_000
MAX_COLUMNS = 20_000
MAX_SERIES = 10_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_WORKBOOK_BYTES = 2_000_000_000


def require_within(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise HdcastError(f"the log has more than {limit:,} {what}; {remedy}")


def check_columns(count: int) -> None:
    require_within(count, MAX_COLUMNS, "columns", "keep the ones you need")


def check_series(count: int) -> None:
    require_within(count, MAX_SERIES, "series", "split it, or name another column with --series")


def check_line(characters: int) -> None:
    require_within(
        characters, MAX_LINE_CHARACTERS, "characters in a line", "check that it is a CSV file"
    )


def check_held(rows: int, columns: int) -> None:
    """For a table that is held in memory at once."""
    require_within(rows, MAX_ROWS, "rows", "use a part of it")
    require_within(rows * columns, MAX_CELLS, "cells", "use a part of it")
