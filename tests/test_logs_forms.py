"""Each way of saving a log gives the same readings, or a message that names the remedy."""

import csv
import gzip
import io
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_files import NAN, read_text, wall
from numpy.testing import assert_array_equal

from hdcast.errors import HdcastError
from hdcast.logs import Request, limits, read_log

FILES = Path(__file__).parent / "data" / "logs"
TIMES = [datetime(2024, 3, 14, 10) + timedelta(minutes=10 * step) for step in range(6)]
TEMPERATURES = [21.5, 21.75, NAN, 22.25, -0.5, 23]
HUMIDITIES = [40, 41, 42, 43, 44, 45]
PLAIN = "time,temp,humidity\n" + "".join(
    f"{time},{value},{other}\n"
    for time, value, other in zip(TIMES, TEMPERATURES, HUMIDITIES, strict=True)
)


def assert_is_the_sample(log, inputs=(HUMIDITIES,)):
    assert_array_equal(log.target, TEMPERATURES)
    assert_array_equal(log.time, wall(*TIMES))
    assert [list(values) for values in log.inputs.values()] == list(inputs)
    assert (log.period_ms, log.series_names) == (600_000, ())


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("campbell_toa5.dat", "temp"),
        ("thingspeak.csv", "field1"),
        ("events.csv", "temp"),
        ("semicolons.csv", "temp"),
        ("headerless.txt", "2"),
        ("epoch.tsv", "temp"),
        ("two_header_rows.xlsx", "temp"),
    ],
)
def test_loggers_exports(name, target):
    log = read_log(FILES / name, Request(target))
    assert_is_the_sample(log)
    assert_is_the_sample(read_log(FILES / name, log.request))


@pytest.mark.parametrize(("name", "column"), [("influxdb.csv", "_value"), ("long.csv", "state")])
def test_long_form_gives_all_series_or_the_one_named(name, column):
    log = read_log(FILES / name, Request(column))
    assert log.series_names == ("temp", "humidity")
    assert_array_equal(log.target[log.series == 0], TEMPERATURES)
    assert_array_equal(log.target[log.series == 1], HUMIDITIES)
    assert_array_equal(log.time, np.repeat(wall(*TIMES), 2))
    one = read_log(FILES / name, Request("temp", inputs=()))
    assert_is_the_sample(one, inputs=())
    assert_is_the_sample(read_log(FILES / name, one.request), inputs=())


def test_event_rows_are_counted_and_can_be_told():
    log = read_log(FILES / "events.csv", Request("temp"))
    assert set(log.rows) - set(log.row) == {2}
    assert "event rows without a reading, skipped: 1" in log.audit


HEADER, BODY = PLAIN.split("\n", 1)
SAVED = {
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "doubled returns": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.rstrip(),
    "blank lines": PLAIN.replace("\n", "\n \n") + ",,\n",
    "gzip": gzip.compress(PLAIN.encode()),
    "windows-1252": PLAIN.replace("temp", "temp °C").encode("cp1252"),
    "utf-16": PLAIN.encode("utf-16"),
    "pipes": PLAIN.replace(",", "|"),
    "spaces": PLAIN.replace(" ", "T").replace(",", "   "),
    "padded": PLAIN.replace(",", " , "),
    "quoted and padded": '"' + PLAIN.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "quoted decimal commas": PLAIN.replace(",", '","')
    .replace(".", ",")
    .replace("\n", '"\n"')
    .join('"\n')[:-2],
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "metadata": "Site,North,\nSerial,1234,\nExported,2024-05-01,\n" + PLAIN,
    "units row": f"{HEADER}\nUTC,°C,%\n{BODY}",
    "group row": "when,air,air\n" + PLAIN,
    "commented header": "# " + PLAIN,
    "header again": PLAIN.replace("42\n", f"42\n{HEADER}\n"),
    "totals": PLAIN + "Total,88,255\n",
    "restart message": PLAIN.replace("42\n", "42\nLogger restarted\n"),
    "stray quote": PLAIN.replace("42\n", '42\n"2024-0\n'),
    "power cut": PLAIN.replace("44\n", "44\n\0\0\0\0"),
    "units in cells": PLAIN.replace("5,", "5 °C,").replace(",23,", ",23 °C,"),
    "minus sign": PLAIN.replace("-0.5", "\u22120.5"),
    "brackets": PLAIN.replace("-0.5", "(0.5)"),
    "newest first": "\n".join([HEADER, *reversed(BODY.splitlines())]),
    "index column": "".join(
        f"{n - 1 if n else ''},{x}\n" for n, x in enumerate(PLAIN.splitlines())
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving(tmp_path, way):
    assert_is_the_sample(read_text(tmp_path, SAVED[way], "temp"))


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ("", "v", "is empty"),
        ("time,v\n", "v", "no rows of numbers"),
        (gzip.compress(PLAIN.encode())[:-20], "temp", "damaged gzip"),
        (b"PK\x03\x04 cut off", "temp", "not a readable workbook"),
        (PLAIN, "tenp", "did you mean 'temp'"),
        (PLAIN, "t", "could be 'time', 'temp'"),
        (PLAIN, "time", "not numbers"),
        (PLAIN.replace("humidity", "temp"), "temp", r"'temp \(column 2\)', 'temp \(column 3\)'"),
        (PLAIN.replace(".", ","), "temp", "names 3 columns, but the rows have 4"),
        (PLAIN + "time,humidity,temp\n", "temp", "second header"),
        ("a;b\n1,234;5\n2,345;6\n", "a", "--decimal"),
        ("a;b\n1.234;5\n987;6\n", "a", "--decimal"),
        ("a,b\n1.234,5\n987,6\n", "a", "--decimal"),
        ("day,v\n01/02/2024,1\n02/02/2024,2\n", "v", "--day-first or --month-first"),
        ("time,v\nweek 1,1\nweek 2,2\n", "v", "--time"),
        ("v\n" + "1" * (1_000_000 + 1), "v", "characters in a line"),
        ("1," * 20_000 + "1\n", "1", "20,000 columns"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else repr(value)[:30],
)
def test_refusals_name_the_cause(tmp_path, text, target, message):
    with pytest.raises(HdcastError, match=message) as error:
        read_text(tmp_path, text, target)
    assert "\n" not in str(error.value)


def test_both_spellings_of_an_accent_are_one(tmp_path):
    text = "re\u0301sultat,ciel\n1,de\u0301gage\u0301\n2,dégagé\n"
    for target in ("résultat", "re\u0301sultat"):
        log = read_text(tmp_path, text, target, inputs=["ciel"])
        assert (log.target_name, set(log.inputs["ciel"])) == ("résultat", {"dégagé"})


@pytest.mark.parametrize("target", ["temp", "2"])
def test_a_sheet_of_notes_is_passed_over(target):
    log = read_log(FILES / "notes_first.xlsx", Request(target))
    assert_array_equal(log.target, np.arange(30) / 2)


def test_limits_on_rows_and_series(tmp_path, monkeypatch):
    ids = np.repeat(np.arange(10_001), 2)
    with pytest.raises(HdcastError, match="10,000 series"):
        read_log({"id": ids, "v": ids}, Request("v", series="id"))
    monkeypatch.setitem(limits.LIMITS, "rows", (5, "use a part"))
    with pytest.raises(HdcastError, match="more than 5 rows"):
        read_text(tmp_path, PLAIN, "temp")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("v;w\n1,234;5\n", {"decimal": ","}, [1.234]),
        ("v;w\n1,234;5\n", {"decimal": "."}, [1234]),
        ("v;w\n1.234;5,5\n2.000,5;1\n", {}, [1234, 2000.5]),
        ('v,w\n"1,234",5.5\n"2,000.5",1\n', {}, [1234, 2000.5]),
        ("v,w\n1.234,5\n", {"decimal": ","}, [1.234]),
        ("v,w\n1.234,5\n987,6\n", {"decimal": ","}, [1234, 987]),
        ("v;w\n1\u00a0234,5;1\n", {}, [1234.5]),
        ("v\n21,5\n22\n", {}, [21.5, 22]),
        ("v\n1\n\n3\n\n\n", {}, [1, NAN, 3]),
        ("v\n\n1\n\n2\n\n3\n\n4\n\n", {}, [1, 2, 3, 4]),
        ("v,w\n-,-\n1,2\n", {}, [1]),
        ("v\n\uff11\uff0e\uff15\n2\n", {}, [1.5, 2]),
        ("v\nNA\n2\ninf\n#DIV/0!\n5\n6\n", {}, [NAN, 2, NAN, NAN, 5, 6]),
        ("v,w\nERR,1\n2,2\n3,3\n", {}, [NAN, 2, 3]),
        ("v,w\n1,1\n85.0,2\nx,3\n", {"missing": ("85", "x")}, [1, NAN, NAN]),
        ("v,w\n-500,1\n-999,2\n800,3\n", {}, [-500, -999, 800]),
        ("v,w\n1,1\n2,2\n3,3\n4,5,6\n", {}, [1, 2, 3, NAN]),
        ('v,note\n1,"two\nlines"\n2,"a, b"\n3,5" pipe\n', {}, [1, 2, 3]),
        ("1.5\n2.5\n", {}, [1.5, 2.5]),
        ("v,w\n0.1234567890123456789,1\n1e-320,2\n", {}, [0.1234567890123456789, 1e-320]),
    ],
)
def test_spellings_of_numbers(tmp_path, text, options, expected):
    assert_array_equal(read_text(tmp_path, text, "v", **options).target, expected)


def test_unreadable_cells_are_counted(tmp_path):
    log = read_text(tmp_path, PLAIN.replace("21.75", "about 22"), "temp")
    assert "unreadable cells in 'temp', read as missing: 1 (such as 'about 22')" in log.audit


def test_categories_stay_text_in_later_files(tmp_path):
    log = read_text(tmp_path, "mode,v\nNone,1\neco,2\nN/A,3\n2,4\neco,5\n", "v", timed=False)
    assert list(log.inputs["mode"]) == ["None", "eco", None, "2", "eco"]
    (tmp_path / "later.csv").write_text("V,Mode\n1,2\n")
    assert list(read_log(tmp_path / "later.csv", log.request).inputs["mode"]) == ["2"]
    (tmp_path / "later.csv").write_text("mode\neco\n")
    optional = replace(log.request, target_optional=True)
    assert list(read_log(tmp_path / "later.csv", optional).inputs["mode"]) == ["eco"]


def test_a_models_names_never_match_by_prefix(tmp_path):
    request = read_text(tmp_path, "temp,w\n1,2\n", "temp").request
    with pytest.raises(HdcastError, match="no column 'temp'"):
        read_log({"temp_out": [1], "w": [2]}, request)
    optional = replace(request, target_optional=True)
    assert not read_log({"temp_out": [1], "w": [2]}, optional).has_target


@pytest.mark.parametrize("target", ["*", "0,1,2"])
def test_wide_form_with_numbers_as_names(tmp_path, target):
    log = read_text(tmp_path, "0,1,2\n.5,.25,4\n1.5,,3\n", target)
    assert (log.wide, log.series_names) == (True, ("0", "1", "2"))
    assert_array_equal(log.target, [0.5, 0.25, 4, 1.5, NAN, 3])
    assert (list(log.series), list(log.row)) == ([0, 1, 2] * 2, [0, 0, 0, 1, 1, 1])


def test_a_pattern_leaves_out_the_time(tmp_path):
    assert read_log(FILES / "epoch.tsv", Request("*")).series_names == ("temp", "humidity")


def test_series_column_is_found_only_when_obvious():
    time = np.repeat(np.array(TIMES, "M8[s]"), 4)
    table = {"time": time, "v": np.arange(24), "where": ["a", "a", "b", "b"] * 6}
    both = read_log({**table, "what": ["x", "y"] * 12}, Request("v"))
    assert both.series_names == ("a/x", "a/y", "b/x", "b/y")
    pairs = {name: values[::2] for name, values in table.items()}
    assert read_log(pairs, Request("v")).series_names == ("a", "b")
    assert read_log(pairs, Request("v", series="none")).series_names == ()
    with pytest.raises(HdcastError, match="--series"):
        read_log({**pairs, "what": ["x", "y", "y", "x"] * 3}, Request("v"))
    weather = ["rain", "mist", "snow", "fog", "sun", "hail"] * 2
    assert (
        read_log({**pairs, "where": weather, "v": np.arange(12) // 2}, Request("v")).series_names
        == ()
    )


def test_mostly_repeated_stamps_need_an_explanation():
    table = {"time": np.repeat(np.array(TIMES, "M8[s]"), 4), "v": np.arange(24)}
    assert read_log({**table, "pen": [4, 5, 6, 7] * 6}, Request("v")).series_names == tuple("4567")
    with pytest.raises(HdcastError, match="18 of 24 rows repeat"):
        read_log(table, Request("v"))
    assert read_log(table, Request("v", time="none")).time is None


def test_frames_and_arrays():
    columns = {"time": TIMES, "temp": TEMPERATURES, "humidity": HUMIDITIES}
    frame = pd.DataFrame(columns)
    indexed = frame.set_index("time")
    zoned = indexed.tz_localize("Asia/Tokyo")
    for source in (columns, frame, indexed, zoned, pl.DataFrame(columns, strict=False)):
        assert_is_the_sample(read_log(source, Request("temp")))
    assert_is_the_sample(read_log(indexed["temp"], Request()), inputs=())
    for source in (TEMPERATURES, np.array(TEMPERATURES), pd.Series(TEMPERATURES, dtype="Float64")):
        assert_array_equal(read_log(source, Request("anything")).target, TEMPERATURES)
    stamps = [time.replace(tzinfo=UTC).timestamp() for time in TIMES]
    assert_is_the_sample(read_log(np.column_stack([stamps, TEMPERATURES, HUMIDITIES]), Request(2)))


@given(
    values=st.lists(st.floats(allow_infinity=False), min_size=1, max_size=5),
    note=st.text(' ",;\nab', max_size=6),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_csv_writes_is_read_back(tmp_path_factory, values, note, separator, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerows([("n", "note", "v"), *((0.5, note, value) for value in values)])
    log = read_text(tmp_path_factory.mktemp("log"), text.getvalue(), "v", timed=False)
    assert_array_equal(log.target, values)
