"""Stamps, their order and their spacing."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from log_files import read_text, wall
from numpy.testing import assert_array_equal

from hdcast.errors import HdcastError
from hdcast.logs import Request, read_log
from hdcast.model.times import MONTH_MS

HOUR = 3_600_000
MOMENTS = [datetime(2024, 3, 11) + timedelta(hours=12 * step) for step in range(8)]


def read_stamps(stamps, name="time", **options):
    return read_log({name: stamps, "v": range(len(stamps))}, Request("v", **options))


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%dT%H:%M:%S.%f", "%Y/%m/%d %H:%M", "%Y-%m-%d %H:%M:%S+0530", "%Y-%m-%d_%H-%M-%S"),
        *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y, %H:%M:%S", "%y-%m-%d %H:%M"),
        *("%d-%b-%y %H:%M", "%B %d, %Y at %I:%M%p", "%a, %d %b %Y %H:%M:%S GMT"),
        *("%a %b %d %H:%M:%S %Y", "%Y%m%dT%H%M%SZ", "%Y%m%d%H%M%S", "%Y%m%d%H"),
        *(
            "%Y-%m-%d %H:%M:%S CET",
            "%Y-%m-%d %H:%M:%S,000",
            "%Y-%m-%d %H",
            "%F %T CEST+0200",
            "%b %d %Y %H:%M",
        ),
    ],
)
def test_spellings_of_stamps(form):
    assert_array_equal(read_stamps([m.strftime(form) for m in MOMENTS]).time, wall(*MOMENTS))


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Date,Time", "%d/%m/%Y,%H:%M:%S"),
        ("Time,Date", "%I:%M %p,%Y-%m-%d"),
        ("date,time", "%Y%m%d,%H:%M"),
        ("date,hour", "%Y-%m-%d,%H"),
        ("year,month,day,hour", "%Y,%m,%d,%H"),
    ],
)
def test_time_in_several_columns(tmp_path, header, form):
    text = f"{header},v\n" + "".join(f"{moment:{form}},1\n" for moment in MOMENTS)
    log = read_text(tmp_path, text, "v")
    assert_array_equal(log.time, wall(*MOMENTS))
    assert_array_equal(read_log(tmp_path / "log.csv", log.request).time, log.time)


@pytest.mark.parametrize("per_ms", [0.001, 1, 1000, 1_000_000])
def test_epoch_numbers(per_ms):
    assert_array_equal(read_stamps(wall(*MOMENTS) * per_ms).time, wall(*MOMENTS))


def test_spreadsheet_days_and_mixed_forms():
    assert_array_equal(read_stamps(45362 + np.arange(8) / 2).time, wall(*MOMENTS))
    mixed = ["2024-03-11 00:00:00", "2024-03-11T12:00", "2024-03-12", "12 Mar 2024 12:00"]
    assert_array_equal(read_stamps(mixed).time, wall(*MOMENTS[:4]))


@pytest.mark.parametrize(("day_first", "day"), [(True, "2024-02-01"), (False, "2024-01-02")])
def test_option_settles_day_or_month(day_first, day):
    log = read_stamps(["01/02/2024"], day_first=day_first)
    assert (log.time[0], log.request.day_first) == (wall(day)[0], day_first)


@pytest.mark.parametrize(
    ("stamps", "months"),
    [
        (["1949-01", "1949-02", "1949-03", "1949-04"], 1),
        (["Jan 2020", "Feb 2020", "Mar 2020", "Apr 2020"], 1),
        (["2020-01-31", "2020-02-29", "2020-03-31", "2020-04-30"], 1),
        (["2020Q1", "2020Q2", "2020Q3", "2020Q4", "2021Q1"], 3),
        ([1871, 1872, 1873, 1874], 12),
    ],
)
def test_calendar_periods(stamps, months):
    assert read_stamps(stamps, "date").period_ms == months * MONTH_MS


@pytest.mark.parametrize("period", [20, 1000, 300_000, 28 * 24 * HOUR])
def test_period_despite_jitter_and_gaps(period):
    random = np.random.default_rng(1)
    steps = np.flatnonzero(random.random(3000) < 0.45)
    jitter = random.uniform(-0.1, 0.1, len(steps)) * min(period, HOUR)
    found = read_stamps((steps * period + jitter).astype("M8[ms]")).period_ms
    assert found == pytest.approx(period, rel=1e-4)


def test_rows_are_sorted_and_accounted_for():
    log = read_stamps([*(f"2024-01-01 0{hour}:00" for hour in (1, 0, 2, 2, 3, 7)), "2024-02-30"])
    assert list(log.row) == [1, 0, 2, 3, 4, 5]
    assert log.audit[2:] == [
        "rows without a readable time, skipped: 1 (such as '2024-02-30')",
        "steps back in time, sorted: 1",
        "repeated stamps, of which the model uses the first: 1",
        "gaps: 1 (the longest 4 h)",
        "rows that the model ignores: 2 (28.6%)",
    ]


def autumn_night(zone, day):
    start = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(hours=12)
    return [(start + timedelta(minutes=20 * n)).astimezone(ZoneInfo(zone)) for n in range(72)]


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Berlin", "2023-10-29"),
        ("America/New_York", "2023-11-05"),
        ("Australia/Sydney", "2023-04-02"),
    ],
)
def test_repeated_hour_is_not_interleaved(zone, day):
    night = autumn_night(zone, day)
    local = [moment.replace(tzinfo=None) for moment in night]
    assert len(set(local)) == 69
    shuffle = np.random.default_rng(0).permutation(72)
    for log, rows in [
        (read_stamps(local), np.arange(72)),
        (read_stamps(local[::-1]), np.arange(72)[::-1]),
        (read_stamps([night[at].isoformat() for at in shuffle]), np.argsort(shuffle)),
        (read_stamps([moment.timestamp() for moment in night], timezone=zone), np.arange(72)),
    ]:
        assert_array_equal(log.time, wall(*local))
        assert_array_equal(log.row, rows)


def test_unknown_zone():
    with pytest.raises(HdcastError, match="--timezone"):
        read_stamps(MOMENTS, timezone="Mars/Olympus")


def test_clocks_without_a_date_carry_on():
    hours = np.arange(20, 50)
    assert_array_equal(read_stamps([f"{hour % 24}:00:00" for hour in hours]).time, hours * HOUR)
    log = read_stamps(np.tile(np.arange(1, 11) * 500, 2), "millis")
    assert_array_equal(log.time, np.arange(1, 21) * 500)


def test_regression_keeps_the_order_of_the_file():
    log = read_stamps(MOMENTS[::-1], timed=False)
    assert (log.time, list(log.target), log.inputs) == (None, list(range(8)), {})
