import datetime

import pytest
from commands import hourly

from hdcast import HdcastError
from hdcast.logs import Request, read_log
from hdcast.logs.spans import find_span

TIMED = read_log(hourly(1000), Request(("level",), ()))
UNTIMED = read_log(hourly(1000)[["level"]], Request(("level",), ()))


@pytest.mark.parametrize(
    ("log", "start", "until", "expected"),
    [
        (TIMED, None, None, (0, 1000)),
        (TIMED, None, "2021-03", (0, 744)),
        (TIMED, "2021-04", None, (744, 1000)),
        (TIMED, "2021-03-02", "2021-03-02", (24, 48)),
        (TIMED, "2021-03-01 06:00", "2021-03-01T08:00", (6, 9)),
        (TIMED, datetime.date(2021, 3, 2), datetime.datetime(2021, 3, 2, 1), (24, 26)),
        (TIMED, "70%", None, (700, 1000)),
        (UNTIMED, None, "70%", (0, 700)),
        (UNTIMED, 11, "20", (10, 20)),
    ],
)
def test_both_ends_count_whole(log, start, until, expected):
    assert find_span(log, start, until) == slice(*expected)


@pytest.mark.parametrize(
    ("log", "start", "words"),
    [
        (TIMED, "2022", "the data runs from 2021-03-01"),
        (TIMED, "01/04/2021", "not a date"),
        (TIMED, "2021-13", "not a date"),
        (TIMED, "2021-03-05T10:00+02:00", "not a date"),
        (TIMED, "170%", "not a date"),
        (UNTIMED, "2021-03", "no time"),
    ],
)
def test_a_bound_that_cannot_be_placed_is_refused(log, start, words):
    with pytest.raises(HdcastError, match=words):
        find_span(log, start, None)
