"""Reading sensor logs and tables as people save them."""

from collections.abc import Iterator
from typing import Any

from hdcast.logs.log import Log, Request

__all__ = ["Log", "Request", "read_log", "stream_log"]


def read_log(source: Any, request: Request) -> Log:
    """Read a path, "-" (standard input), a data frame, a dict of arrays or an array."""
    from hdcast.logs import reading

    return reading.Reader(source, request).whole()


def stream_log(source: Any, request: Request) -> Iterator[Log]:
    """The entries of `read_log` in chunks, in bounded memory where the source allows it.

    Standard input comes in the order of arrival, each line as soon as it is complete. Each
    chunk's `series_names` extends the one before, and its `audit` covers all chunks so far.
    """
    from hdcast.logs import reading

    return reading.stream(source, request)
