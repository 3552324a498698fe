"""Streaming gives what reading at once gives, without waiting and without holding the file."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from log_files import NAN, read_text
from numpy.testing import assert_array_equal

from hdcast.logs import Request, read_log, stream_log, text

STAMPS = np.datetime64("2023-10-28T20:00:00") + np.arange(120) * np.timedelta64(600, "s")
ROWS = [f'{stamp},s{n % 3},{n},"a\r\nb"' for n, stamp in enumerate(STAMPS)]
ORDERS = {
    "sorted": ROWS,
    "bad rows": [*ROWS[:50], "oops", *ROWS[50:], "end,s1,1,"],
    "newest first": ROWS[::-1],
    "by series": sorted(ROWS, key=lambda row: row.split(",")[1]),
    "one late": [*ROWS[:9], *ROWS[10:], ROWS[9]],
    "clock back": [*ROWS[:42], *ROWS[36:]],
}


@pytest.mark.parametrize("block_bytes", [257, 1000])
@pytest.mark.parametrize("order", ORDERS)
def test_chunks_join_to_the_whole(tmp_path, monkeypatch, order, block_bytes):
    whole = read_text(tmp_path, "\r\n".join(["time,sensor,v,note", *ORDERS[order]]), "v")
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    chunks = list(stream_log(tmp_path / "log.csv", whole.request))
    if order in ("sorted", "bad rows"):
        assert len(chunks) > 3
    for name in ("target", "time", "series", "row"):
        assert_array_equal(np.concatenate([getattr(c, name) for c in chunks]), getattr(whole, name))
    assert [row for chunk in chunks for row in chunk.rows] == list(range(len(ORDERS[order])))
    assert chunks[-1].series_names == whole.series_names


def test_a_late_date_settles_the_order(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    (tmp_path / "log.csv").write_text("t,v\n" + "".join(f"{d}/1/2024,1\n" for d in range(1, 20)))
    (log,) = stream_log(tmp_path / "log.csv", Request("v", inputs=(), text=()))
    assert log.period_ms == 86_400_000


@pytest.mark.parametrize(
    "lines",
    [
        [b"time,v\n2024-01-01 00:00,\n", b"2024-01-01 00:01,1\n", b"2024-01-01 00:02,3\n"],
        [b"time;v\r2024-01-01 00:00;NA\r", b"\n2024-01-01 00:01;1\r", b"\n2024-01-01 00:02;3,0\r"],
        [b"v\nnan\n", b"1\n", b"3\n"],
        [b"nan\n", b"1\n", b"3\n"],
    ],
)
def test_live_lines_are_not_kept_waiting(monkeypatch, lines):
    request = read_log({"time": STAMPS[:2], "v": [1, 2]}, Request("v")).request
    reading, writing = os.pipe()
    with ThreadPoolExecutor() as pool, open(reading, "rb") as pipe, open(writing, "wb", 0) as feed:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))
        chunks = stream_log("-", request)
        for row, (line, expected) in enumerate(zip(lines, [NAN, 1, 3], strict=True)):
            feed.write(line)
            chunk = pool.submit(next, chunks).result(timeout=30)
            assert_array_equal(chunk.target, [expected])
            assert list(chunk.row) == [row]


def test_importing_the_package_loads_no_table_library():
    check = "import sys, hdcast.logs; sys.exit(bool({'pandas', 'polars'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
