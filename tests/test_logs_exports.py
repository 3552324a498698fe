"""Loggers', databases' and spreadsheets' exports, and the names that their headers give."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from log_files import NAN, read_text, wall
from numpy.testing import assert_array_equal

from hdcast.errors import HdcastError
from hdcast.logs import Request, read_log, stream_log, text

FORMS = Path(__file__).parent / "data" / "logs" / "forms"
MONTH = 2_629_746
# File, target, entries, seconds between them, and the first two readings.
SAMPLES = [
    ("json_lines.jsonl", "temp", 120, 60, [19.93, 21.15]),
    ("labels_among_messages.txt", "temp", 120, 10, [20, 21.4]),
    ("ampm_letter.txt", "Air Temp", 240, 1800, [20, 20.7]),
    ("two_registers.csv", "Volume", 240, 3600, [1.995, 1.005]),
    ("windows_1252.csv", "Débit m³", 120, 600, [1000, 1070.5]),
    ("midnight_ends_the_day.csv", "kwh", 120, 3600, [20, 21.41]),
    ("overlapping_downloads.csv", "energy", 260, 600, [20, 20.22]),
    ("yy_mm_dd.txt", "TEMP", 120, 3600, [20, 21.4]),
    ("year_doy_hhmm.csv", "temp", 120, 1800, [19.95, 21.37]),
    ("serial_monitor_labels.txt", "Temp", 120, 1, [19.95, 21.37]),
    ("labels_no_clock.txt", "Heat", 120, None, [20, 21]),
    ("row_names.csv", "temp", 120, 600, [20, 21.41]),
    ("short_header.txt", "Probes", 120, 120, [19.95, 21.37]),
    ("short_header.csv", "level", 120, MONTH, [20.05, 22.69]),
    ("stamp_joined_to_value.txt", "2", 120, 2, [19.93, 21.15]),
    ("interval_stamps.csv", "Usage", 120, 3600, [1.995, 2.137]),
    ("unicode_text.txt", "Temp", 120, 600, [20, 21.41]),
    ("table.parquet", "temp", 120, 300, [19.95, 21.37]),
    ("archive.sdb", "temp", 120, 300, [19.95, 21.37]),
    ("json_document.json", "value", 72, 3600, [19.95, 21.37]),
    ("day_per_row.csv", "*", 1440, 3600, [2.01, 2.12]),
]


@pytest.mark.parametrize(("name", "target", "entries", "seconds", "first"), SAMPLES)
def test_samples(name, target, entries, seconds, first):
    log = read_log(FORMS / name, Request(target, ()))
    assert (len(log), log.period_ms, [*log.target[:2]]) == (
        entries,
        seconds and seconds * 1000,
        first,
    )
    assert not np.isnan(log.target).any()
    assert bool(log.series_names) == (name == "two_registers.csv")
    assert (
        not [line for line in log.audit if line.startswith(("gaps", "hours repeated"))]
        or log.series_names
    )
    (again,) = stream_log(FORMS / name, log.request)
    assert_array_equal(again.target, log.target)
    assert_array_equal(again.time, log.time)


def test_overlapping_downloads_are_repeats():
    audit = read_log(FORMS / "overlapping_downloads.csv", Request("energy")).audit
    assert "rows that the model ignores: 80 (30.8%)" in audit


TIMES = [datetime(2024, 3, 14, 22) + timedelta(minutes=30 * step) for step in range(30)]
VALUES = 20.5 + np.arange(30)


def table(header, row):
    lines = (
        row.format(t=t, end=t + timedelta(minutes=30), v=v, n=n, hhmm=t.hour * 100 + t.minute)
        for n, (t, v) in enumerate(zip(TIMES, VALUES, strict=True), 1)
    )
    return "\n".join([header, *lines])


@pytest.mark.parametrize(
    ("header", "row", "target"),
    [
        ("time temp rh", "{t} {v} 40", "temp"),
        ("Date Time temp rh", "{t:%m/%d/%Y %I:%M %p} {v} 40", "temp"),
        ("time Temp C Hum %", "{t:%FT%T} 40 {v}", "Hum"),
        ("time  Air Temp  Rel Hum", "{t:%FT%T} 40 {v}", "Rel Hum"),
        ("\t\tTemp\tHi\tOut\nDate\tTime\tOut\tTemp\tHum", "{t:%F\t%R}\t{v}\t1\t2", "Temp Out"),
        ("\t\tTemp\tHi\tIn\nDate\tTime\tOut\tTemp\tTemp", "{t:%F\t%R}\t1\t2\t{v}", "In Temp"),
        (
            "                  Temp         Hi Solar  Rain\n"
            "  Date    Time     Out   Rain     Rad.   Rate\n" + "-" * 45,
            "{t:%d/%m/%y  %R}    1.0    2.0        3   {v}",
            "Rain Rate",
        ),
        ("time\tHumidity (%)\tTemp (C)\t(F)", "{t}\t40\t\t{v}\t\t70", "Temp"),
        ('"when" "temp"', '"{n}" "{t}" {v}', "temp"),
        ("rh,temp,date", "{n},40,{v},{t}", "temp"),
        ('"temp","rh"', '"{t}",{v},40', "temp"),
        ("id,temp,date", "{n},{v},{t},3.3", "temp"),
        ("time,temp", "{t},{v},1.5,2.5,3.5,4.5", "temp"),
        ("time,temp,rh", "{t} {v}, 40", "temp"),
        ("time,temp,note", "{t},{v},temp: 3", "temp"),
        ("date,temp,", "{n},{t},{v},", "temp"),
        ("Details,Values\ntime,temp (C)", "{t:%F\xa0%R},{v}", "temp"),
        ("Date;Interval;temp", "{t:%F};{t:%R}-{end:%R};{v}", "temp"),
        ("MTU,temp", "{t:%d.%m.%Y %R} - {end:%d.%m.%Y %R} (CET),{v}", "temp"),
        ("period,temp", "{t:%FT%TZ}/{end:%FT%TZ},{v}", "temp"),
        ("period,temp", "{t:%F %R}-{end:%R},{v}", "temp"),
        ("#YY MM DD hh mm temp\n#yr mo dy hr mn degC", "{t:%y %m %d %H %M} {v}", "temp"),
        ("year,doy,hour,minute,temp", "{t:%Y,%j,%H,%M},{v}", "temp"),
        ("Year,Day,Hour_Minute,temp", "{t:%Y,%j},{hhmm},{v}", "temp"),
        ("Day,Month,Year,Time,temp", "{t:%d,%m,%Y,%T},{v}", "temp"),
        ("Date,Time,temp", "{t:%Y%m%d},{hhmm},{v}", "temp"),
        ("Date,Time,temp", "{t:%F} 00:00:00,{t:%T},{v}", "temp"),
    ],
)
def test_headers_and_times(tmp_path, header, row, target):
    log = read_text(tmp_path, table(header, row), target)
    for read in (log, read_log(tmp_path / "log.csv", log.request)):
        assert_array_equal(read.target, VALUES)
        assert_array_equal(read.time, wall(*TIMES))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time Air Temp Rel Hum", "{t:%FT%T} {v} 40"),
        ("time sky Temp rh", "{t:%FT%T} light rain {v} 40"),
        ("date,Temp", "{t:%b %d, %Y},{v}"),
        ("time,power,Temp", "{t},1,234.5,{v}"),
    ],
)
def test_a_header_that_could_mean_other_columns_is_refused(tmp_path, header, row):
    with pytest.raises(HdcastError, match=r"names \d columns, but the rows have \d"):
        read_text(tmp_path, table(header, row), "Temp")


def test_an_empty_cell_between_spaces_does_not_shift_the_next(tmp_path):
    log = read_text(tmp_path, "n  v  w\n1  5  70\n2     71\n3  7  72\n4  8  73\n", "v")
    assert_array_equal(log.target, [5, NAN, 7, 8])


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("ends_day", [False, True])
def test_midnight_stays_between_its_neighbours(newest_first, ends_day):
    stamps = [f"{t - timedelta(minutes=ends_day):%F} {t:%R}" for t in TIMES]
    rows = pl.DataFrame({"time": stamps, "v": VALUES})
    log = read_log(rows.reverse() if newest_first else rows, Request("v"))
    assert_array_equal(log.target, VALUES)
    assert_array_equal(log.time, wall(*TIMES))


def test_a_register_without_readings_hides_no_other():
    table = {"time": np.repeat(TIMES, 2), "wo": ["out", "in"] * 30, "v": [NAN, 1] * 30}
    assert read_log(table, Request("v")).series_names == ("out", "in")


def test_sensors_with_stamps_of_their_own_are_series():
    times = np.repeat(np.array(TIMES, "M8[s]"), 3) + np.tile([0, 2, 5], 30)
    log = read_log({"time": times, "wo": ["a", "b", "c"] * 30, "v": range(90)}, Request("v"))
    assert (log.series_names, log.period_ms) == (("a", "b", "c"), 1_800_000)
    days = np.busday_offset("2024-01-01", np.arange(90))
    weekdays = [f"{day.item():%a}" for day in days]
    assert not read_log({"date": days, "wo": weekdays, "v": range(90)}, Request("v")).series_names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("block_bytes", [94, 4096])
def test_encodings(tmp_path, monkeypatch, encoding, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    rows = "t;flow;state\r\n" + "1;2,5;on\r\n" * 12 + "2;1\xa0000,5;arrêté €\r\n" * 12
    log = read_text(tmp_path, rows.encode(encoding), "flow", timed=False)
    assert (set(log.target), set(log.inputs["state"])) == ({2.5, 1000.5}, {"on", "arrêté €"})


def test_the_table_that_has_the_target(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a #1.sdb")) as database, database:
        database.executescript(
            "CREATE TABLE archive_day_outTemp (dateTime, min, max);"
            'CREATE TABLE "the ""archive""" (dateTime, outTemp, inTemp, raw, rain);'
            "CREATE TABLE other (dateTime, outTempMax, rain);"
        )
        rows = [
            (1710374400 + 300 * n, v, None, b"\xff", 0) for n, v in enumerate([1, 2.5, "x", None])
        ]
        database.executemany('INSERT INTO "the ""archive""" VALUES (?, ?, ?, ?, ?)', rows)
    log = read_log(tmp_path / "a #1.sdb", Request("outTemp"))
    assert_array_equal(log.target, [1, 2.5, NAN, NAN])
    assert log.period_ms == 300_000
    with pytest.raises(HdcastError, match="2 tables have 'rain'"):
        read_log(tmp_path / "a #1.sdb", Request("rain"))
    assert len(read_log(tmp_path / "a #1.sdb", Request('the "archive".rain'))) == 4


def test_parquet_keeps_zones_and_nested_values(tmp_path):
    frame = pl.DataFrame({"at": TIMES, "air": [{"temp": v, "raw": b"1"} for v in VALUES]})
    frame.with_columns(pl.col("at").dt.replace_time_zone("Asia/Tokyo")).write_parquet(
        tmp_path / "[a]"
    )
    log = read_log(tmp_path / "[a]", Request("temp"))
    assert_array_equal(log.target, VALUES)
    assert_array_equal(log.time, wall(*TIMES))


RECORDS = [{"time": str(time), "temp": value} for time, value in zip(TIMES, VALUES, strict=True)]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        RECORDS,
        {"channel": {"id": 7, "created_at": "2020-01-01", "tags": ["a"]}, "feeds": RECORDS},
        {"units": {"temp": "C"}, "hourly": {"time": [*map(str, TIMES)], "temp": [*VALUES]}},
    ],
)
def test_json_documents(tmp_path, document, indent):
    log = read_text(tmp_path, json.dumps(document, indent=indent), "temp")
    assert_array_equal(log.target, VALUES)
    assert_array_equal(log.time, wall(*TIMES))


@pytest.mark.parametrize(
    ("name", "form"),
    [("table.parquet", "Parquet"), ("archive.sdb", "SQLite"), ("json_document.json", "JSON")],
)
def test_a_file_that_is_cut_short_names_its_form(tmp_path, name, form):
    with pytest.raises(HdcastError, match=f"not a readable {form}"):
        read_text(tmp_path, (FORMS / name).read_bytes()[:1000], "temp")
