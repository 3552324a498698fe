"""Helpers for the tests of reading logs."""

import numpy as np

from hdcast.logs import Request, read_log

NAN = float("nan")


def read_text(folder, text, target, **options):
    path = folder / "log.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_log(path, Request(target, **options))


def wall(*moments):
    return np.array(moments, "M8[ms]").astype(np.int64)
