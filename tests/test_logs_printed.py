"""What boards and programs print: a name binds to the value that it labels, and to no other."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_files import NAN, read_text, wall
from numpy.testing import assert_array_equal

from hdcast.errors import HdcastError
from hdcast.logs import Request, read_log, stream_log, text

STEPS = np.arange(60)
TEMP, RH = 20 + STEPS / 4, 70 - STEPS
MOMENTS = np.datetime64("2024-03-14T09:00:00") + STEPS * np.timedelta64(10, "s")
BOOT = "rst:0x1 (POWERON_RESET),boot:0x13\nload:0x3fff0030,len:1344\nDHT22 test!\nIP: 10.0.0.7\n"


def printed(form, stamp=""):
    """`form` for each reading, with `stamp` before each of its lines."""
    return "".join(
        f"{moment.item():{stamp or ' '}}".lstrip() + line + "\n"
        for n, (moment, t, h) in enumerate(zip(MOMENTS, TEMP, RH, strict=True))
        for line in form.format(n=n, t=t, h=h, f=t * 1.8 + 32, at=moment.item()).split("\n")
    )


FORMS = [
    "Humidity: {h}.00%  Temperature: {t}°C {f}°F  Heat index: {f}°C {f}°F",
    "Humidity: {h} %\tTemperature: {t} *C",
    "Temperature = {t} *C\nPressure = 1002.1 hPa\nApprox. Altitude = 91 m\nHumidity = {h} %\n",
    "Temp={t}*C  Humidity={h}%",
    "temp:{t},humidity:{h}",
    ">temp:{t}\n>humidity:{h}",
    "Reading {n}: Temp: {t} C | Humidity: {h} %",
    "Status: OK, Temp: {t}, Fan: ON Humidity: {h}",
    "Device: 28FF4A0{n} Temp:,{t},Humidity:,{h}",
    "sensor = 5{h}\t temp = {t}\t humidity = {h}",
    "node=shed temp={t} humidity={h}",
    "got temp: {t}\nsending 12 bytes\ngot humidity: {h}\nstored",
    "\x1b[0;32mI (1{n}00) dht: Temp: {t}C\x1b[0m\n\x1b[0;32mI (1{n}07) dht: Humidity: {h}%\x1b[0m",
    "{{'temp': {t}, 'humidity': {h}}}",
    '{{"temp": {t}, "humidity": {h}}}',
    'tele/shed/SENSOR {{"AM2301":{{"Temperature":{t},"Humidity":{h}}},"Unit":"C"}}\nconnected',
]
STAMPS = ["", "%H:%M:%S.250 -> ", "[%Y-%m-%d %H:%M:%S] ", "%F %T,000 INFO ", "%a %b %d %T %Y: "]


@pytest.mark.parametrize(
    ("form", "stamp"),
    [(form, stamp) for n, form in enumerate(FORMS) for stamp in ("", STAMPS[1 + n % 4])],
)
def test_values_are_read_by_their_labels(tmp_path, form, stamp):
    log = read_text(tmp_path, BOOT + printed(form, stamp), "temp", inputs=["humidity"])
    for read in (log, read_log(tmp_path / "log.csv", log.request)):
        assert_array_equal(read.target, TEMP)
        assert_array_equal(*read.inputs.values(), RH)
        assert read.period_ms == (10_000 if stamp else None)


@pytest.mark.parametrize(
    "form",
    [
        "{at}\nTemp: {t}",
        "Time: {at}, Temp: {t}",
        "Date: {at:%d/%m/%Y} Time: {at:%T} Temp: {t}",
        "{at:%Y/%m/%d (%A) %T} Temp: {t}",
        "Temp: {t} at {at}",
        '{{"payload": {{"time": "{at:%Y%m%d%H%M%S}", "temp": {t}}}}}',
        "{at} temp {t}\n{at} rh {h}",
        '{{"t": "{at}", "temp": {t}}}\n{{"t": "{at}", "rain": 0}}',
    ],
)
def test_places_of_the_stamp(tmp_path, form):
    log = read_text(tmp_path, printed(form), "temp")
    assert_array_equal(log.target, TEMP)
    assert_array_equal(log.time, wall(*MOMENTS))


@pytest.mark.parametrize("stamp", STAMPS[1:3])
@pytest.mark.parametrize("separator", [",", ", ", "\t", " ", ";"])
def test_stamps_before_plain_rows(tmp_path, stamp, separator):
    header = f"{MOMENTS[0].item():{stamp}}rh{separator}temp\n"
    rows = printed("{h}" + separator + "{t}", stamp).splitlines(keepends=True)
    rows.insert(9, f"{MOMENTS[9].item():{stamp}}card is full\n")
    log = read_text(tmp_path, header + "".join(rows), "temp")
    assert_array_equal(log.target, TEMP)
    assert log.period_ms == 10_000


def test_a_banner_is_no_clock_and_a_noisy_sensor_no_id(tmp_path):
    lines = "".join(f"sensor = {511 + n // 2 % 3}  out = {t}\n" for n, t in enumerate(TEMP))
    log = read_text(tmp_path, "=~= PuTTY log 2024.03.14 23:00:00 =~=\n" + lines, "out")
    assert ([*log.target], log.time, log.series_names) == ([*TEMP], None, ())


def test_a_capture_that_starts_within_a_record_keeps_records_whole(tmp_path):
    lines = printed("Humidity: {h}\nTemp: {t}\n").split("\n", 1)[1]
    log = read_text(tmp_path, lines, "Temp", inputs=["Humidity"])
    assert_array_equal(log.inputs["Humidity"], [NAN, *RH[1:]])


@pytest.mark.parametrize(
    ("form", "target", "message"),
    [
        ("Temp: {t} C\nTemp: {f} F", "Temp", "could be 'Temp C', 'Temp F'"),
        ("Temp 1: {t} Temp 2: {f}", "Temp", "could be 'Temp 1', 'Temp 2'"),
        ("got temp: {t}\nTemp limit: 30", "temp", "could be"),
        ("In X: {t} Y: {h} Out X: {f} Y: 3", "Y", "could be"),
        ("Sensor A\nTemp: {t}\nSensor B\nTemp: {f}", "Temp", "take turns"),
        ("Humidity: {h}", "Temp", "no column 'Temp'"),
        ("humidity {h}", "temp", "no column 'temp'"),
        ('{{"rh": {h}}}', "temp", "no column 'temp'"),
        ('{{"in": {{"temp": {t}}}, "out": {{"temp": {f}}}}}', "temp", "'in.temp', 'out.temp'"),
    ],
)
def test_a_name_that_labels_no_one_value_is_refused(tmp_path, form, target, message):
    with pytest.raises(HdcastError, match=message):
        read_text(tmp_path, printed(form), target)


@pytest.mark.parametrize(
    "form",
    [
        "Sensor: 1 Temp: {t}\nSensor: 2 Temp: {f}",
        "[shed] rh: {h} Temp: {t}\n[attic] rh: {h} Temp: {f}",
        '{{"node": "shed", "Temp": {t}}}\n{{"node": "attic", "Temp": {f}}}',
        'home/shed {{"Temp": {t}}}\nhome/attic {{"Temp": {f}}}',
    ],
)
@pytest.mark.parametrize("stamp", STAMPS[:2])
def test_sensors_that_take_turns_are_series(tmp_path, form, stamp):
    log = read_text(tmp_path, printed(form, stamp), "Temp")
    assert len(log.series_names) == 2
    assert_array_equal(log.target[log.series == 0], TEMP)


def test_failed_readings_and_broken_lines(tmp_path):
    lines = '{"v": 1}\n{"v": NaN}\n{"v": 3, "w{"v": 9}\n{"v": "4.5",},\n{"v": null}\n{"v": 6}\n{"v'
    assert_array_equal(read_text(tmp_path, lines, "v").target, [1, NAN, 4.5, NAN, 6])
    lines = b"\xff\x81\x00v: 1\nv: nan\nFailed to read!\nv: -3e1\nv: failed\n"
    assert_array_equal(
        read_text(tmp_path, b"v: 0\n" + lines[3:], "v").target, [0, 1, NAN, -30, NAN]
    )
    assert read_text(tmp_path, lines[:3] + b"\n" + lines[3:], "v").target[0] == 1


@pytest.mark.parametrize("form", [FORMS[2], FORMS[-1]])
def test_chunks_join_to_the_whole(tmp_path, monkeypatch, form):
    whole = read_text(tmp_path, printed(form, STAMPS[2]), "temp", inputs=["humidity"])
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    chunks = list(stream_log(tmp_path / "log.csv", whole.request))
    assert len(chunks) > 3
    assert_array_equal(np.concatenate([chunk.target for chunk in chunks]), TEMP)
    assert_array_equal(np.concatenate([next(iter(c.inputs.values())) for c in chunks]), RH)
    assert_array_equal(np.concatenate([chunk.time for chunk in chunks]), wall(*MOMENTS))


@pytest.mark.parametrize("form", ["ready\nrh: {h}\ntemp: {t}", 'ok\n{{"rh": {h}, "temp": {t}}}'])
def test_live_records_are_not_kept_waiting(monkeypatch, form):
    request = read_log({"rh": RH, "temp": TEMP}, Request("temp")).request
    reading, writing = os.pipe()
    with ThreadPoolExecutor() as pool, open(reading, "rb") as pipe, open(writing, "wb", 0) as feed:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))
        chunks = stream_log("-", request)
        for t, h in zip(TEMP[:3], RH, strict=False):
            coming = pool.submit(next, chunks)
            for line in form.format(t=t, h=h).split("\n"):
                with pytest.raises(TimeoutError):
                    coming.result(timeout=0.05)
                feed.write(line.encode() + b"\n")
            chunk = coming.result(timeout=30)
            assert ([*chunk.target], [*chunk.inputs["rh"]]) == ([t], [h])


@settings(max_examples=20, derandomize=True)
@given(
    rows=st.lists(st.permutations(["temp", "rh", "lux"]), min_size=1, max_size=6),
    as_json=st.booleans(),
)
def test_the_order_of_labels_does_not_matter(tmp_path_factory, rows, as_json):
    records = [{name: len(name) * 100 + n for name in row} for n, row in enumerate(rows)]
    lines = [
        json.dumps(r) if as_json else " ".join(f"{k}: {v}" for k, v in r.items()) for r in records
    ]
    log = read_text(tmp_path_factory.mktemp("log"), "\n".join(lines), "temp", timed=False)
    assert_array_equal(log.target, 400 + np.arange(len(rows)))
