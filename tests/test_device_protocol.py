"""The server's one source, under CPython and under unix MicroPython."""

import datetime
import signal
import struct
import subprocess
import time

import numpy as np
import pytest
from commands import forecast_model, hourly
from device_models import (
    CPYTHON_SERVER,
    body_of,
    converse,
    install_for_cpython,
    install_for_micropython,
    outputs_of,
    plain_model,
    refusal_of,
    request,
    rooms_model,
    row_frames,
    simulate,
    status_of,
    table_model,
)
from hypothesis import given
from hypothesis import strategies as st

import hdcast
from hdcast import api
from hdcast.deploy.pico.link import encode_frame
from hdcast.deploy.pico.rehearsing import make_vectors
from hdcast.deploy.pico.transfer import state_crc
from hdcast.model.summary import Summary
from hdcast_firmware import frames, protocol, rows, store, typed
from hdcast_firmware.kernel.frame import LIMIT, MISSING, TIME_WRAP

STATUS = request(protocol.STATUS)
MEASURE_HEAP = """
import gc, sys
sys.path.insert(0, "hdcast/a")
import model
from hdcast_firmware import board, server, session, store
held = session.Session(model, ".", "", store.NOR_FLASH)
held.store._interval = 1_000_000
served = server.Server(held, board.Port(sys.stdin.buffer, sys.stdout.buffer), True)
gc.collect()
gc.disable()
before = gc.mem_alloc()
served.run()
print(gc.mem_alloc() - before)
"""


def fields(reply):
    return dict(word.split("=") for word in reply.split())


@pytest.mark.parametrize("make", [plain_model, rooms_model, table_model])
def test_rows_equal_the_simulator_and_survive_a_restart(serve, make):
    model = make()
    talk, vectors = serve(model), make_vectors(model, 200)
    expected, state = simulate(model, vectors)
    sent = row_frames(vectors)
    before, _ = talk(*sent[:120])
    after, comments = talk(*sent[120:], STATUS)
    assert np.array_equal(outputs_of(before + after[:-1]), expected)
    assert status_of(after[-1]).state_crc == state_crc(state)
    assert "using the saved state" in comments


def test_a_row_sent_twice_is_learned_once_also_across_a_restart(serve):
    model = rooms_model()
    talk, vectors = serve(model), make_vectors(model, 20)
    expected, state = simulate(model, vectors)
    sent = row_frames(vectors)
    replies, _ = talk(*[frame for frame in sent for _ in range(2)])
    assert np.array_equal(outputs_of(replies), np.repeat(expected, 2, axis=0))
    other_row = row_frames(vectors[:1], first=20)[0]
    skipping = row_frames(vectors[:1], first=22)[0]
    (again, *refused, status), _ = talk(sent[-1], sent[-2], other_row, skipping, STATUS)
    assert again == replies[-1]
    assert [refusal_of(reply) for reply in refused] == [protocol.OUT_OF_SEQUENCE] * 3
    assert status_of(status).state_crc == state_crc(state)


def test_every_other_request_is_safe_to_repeat(serve):
    model = plain_model()
    letters = [protocol.SAVE, protocol.FLUSH, protocol.BEGIN_TRIAL, protocol.QUIT_TRIAL]
    letters += [protocol.RESET, protocol.BEGIN_TRIAL, protocol.KEEP_TRIAL]
    twice = [request(letter) for letter in letters for _ in range(2)]
    (_, *replies), _ = serve(model)("21.5", *twice)
    assert replies[::2] == replies[1::2]
    assert status_of(replies[8]).state_crc == state_crc(model.state)


def test_no_damaged_or_split_row_is_learned(serve):
    model = plain_model()
    first, second = row_frames(np.array([[0, 0, 3600 * n, 0x1000] for n in (1, 2)], np.int32))
    spoiled = []
    for at in range(len(second) - 1):
        for replacement in (b"", b"\n", b"7", b"\xff", second[at : at + 1] * 2):
            spoiled.append(second[:at] + replacement + second[at + 1 :])
        spoiled += [second[:at] + b"\n", second[at + 1 :]]
    # Each comes after a good row, where the server expects another and reads it whole.
    lines = [line for bad in spoiled if second[:-1] not in bad for line in (first, bad)]
    replies, _ = serve(model)(*lines, STATUS)
    assert status_of(replies[-1]).sequence == 1
    assert sum(reply.startswith("error") for reply in replies) >= len(lines) // 2 - 2


def test_rows_out_of_range_never_reach_the_kernel(serve):
    model = rooms_model()
    good = make_vectors(model, 1, rough=False)
    wrong = [(0, 2), (1, 2), (2, -1), (2, 604_800_000), (3, LIMIT + 1), (4, MISSING + 1)]
    lines = []
    for column, value in [*wrong, (5, 2**31 - 1), (5, -(2**31))]:
        row = good.copy()
        row[0, column] = value
        lines += row_frames(row)
    (*replies, status), _ = serve(model)(*lines, STATUS)
    assert [refusal_of(reply) for reply in replies] == [protocol.OUT_OF_RANGE] * len(lines)
    assert status_of(status).state_crc == state_crc(model.state)


def test_frames_may_use_capitals_and_any_line_ending(serve):
    model = plain_model()
    vectors = make_vectors(model, 9)
    endings = [b"\n", b"\r\n", b"\r"] * 3
    sent = [
        frame[:-1].upper() + end for frame, end in zip(row_frames(vectors), endings, strict=True)
    ]
    assert np.array_equal(outputs_of(serve(model)(*sent)[0]), simulate(model, vectors)[0])


def test_typed_readings_give_the_hosts_forecasts(serve):
    model = rooms_model()
    start = datetime.datetime(2032, 2, 28, 20)
    times = [start + datetime.timedelta(hours=hour) for hour in (0, 1, 2, 5, 6, 7, 8)]
    table = {
        "time": [time.isoformat() for time in times],
        "room": ["living room"] * 7,
        "heater": [0.5, -1.25, np.nan, 0, 1, 2, 0],
        "window": ["shut", "wide open", "shut", None, "shut", "shut", "shut"],
        "temperature": [20.5, 21, 19.25, np.nan, 18, 18.5, 19],
    }
    said = [
        "20.5 0.5 shut",
        '21 -1.25 "wide open"',
        "19.25 window=shut",
        "? 0 ?",
        "1.8e1\theater=1 window=shut",
        "  +18.5 2 shut",
    ]
    lines = [f'{text} series="living room" time={table["time"][n]}' for n, text in enumerate(said)]
    replies, _ = serve(model)(*lines)
    expected = api.predict(model, table)
    for reply in replies:
        assert all(len(fields(reply)[key].split(",")) == 3 for key in ("forecast", "low", "high"))
    for line in (0, 1, 3, 4, 5):  # after line 2 comes a gap
        for key, column in (("forecast", "prediction"), ("low", "low"), ("high", "high")):
            found = float(fields(replies[line])[key].split(",")[0])
            assert found == pytest.approx(expected[column][line + 1], abs=1e-3)
    assert [fields(reply)["status"] for reply in replies] == list(expected["status"][:6])


@pytest.mark.parametrize("horizon", [84, 169, 200])
def test_a_long_reply_is_whole_though_it_goes_out_in_pieces(serve, horizon):
    model = api.untrained(0, 100, horizon=horizon)
    vectors = make_vectors(model, 12)
    *frames, line = serve(model)(*row_frames(vectors), "50.5")[0]
    expected, state = simulate(model, vectors)
    assert np.array_equal(outputs_of(frames), expected)
    forecaster = hdcast.Forecaster(model.with_state(state))
    forecaster.learn_one(50.5)
    ends = zip(*map(forecaster.interval, range(1, horizon + 1)), strict=True)
    for key, values in zip(
        ("forecast", "low", "high"), (forecaster.forecast(horizon), *ends), strict=True
    ):
        assert list(map(float, fields(line)[key].split(","))) == pytest.approx(values)


def test_a_typed_chance_is_the_hosts_and_changes_nothing(serve):
    model = api.untrained(0, 100, horizon=3)
    readings = [50 + 5 * (-1) ** step + step % 7 for step in range(40)]
    asked = "chance above=55", "Chance BELOW=50 within=1"
    first, *_, before, above, below, after = serve(model)(
        asked[0], *map(str, readings), STATUS, *asked, STATUS
    )[0]
    forecaster = hdcast.Forecaster(model)
    for reading in readings:
        forecaster.learn_one(reading)
    expected = forecaster.chance(above=55), forecaster.chance(below=50, within=1)
    assert [first, above, below] == ["chance=?", *map("chance={:.3f}".format, expected)]
    assert before == after


def test_status_and_info_tell_how_the_model_has_done(serve):
    frame = hourly()[744:800].reset_index(drop=True)
    frame.loc[[10, 11, 30], "level"] = np.nan, np.nan, 5000
    model = forecast_model()
    lines = [f"{row.level} {row.wind} time={row.time.isoformat()}" for row in frame.itertuples()]
    first, *_, surprise, last = serve(model)("status", *lines, "surprise", "status")[0]
    assert "taken=0 refused=0 missing=0 error=? last_value_error=?;" in first
    assert "taken=53 refused=1 missing=2 " in last

    table = api.predict(model, frame)
    assert surprise == f"surprise={table['surprise'].iloc[-1]:.3f}"
    levels = frame["level"].drop([10, 11, 30])
    errors = [(levels - table["prediction"]).dropna(), levels.diff().dropna()]
    expected = [each.abs().ewm(alpha=1 / 64).mean().iloc[-1] for each in errors]
    told = fields(last.partition(";")[0].split(" ", 2)[2])
    assert [float(told["error"]), float(told["last_value_error"])] == pytest.approx(expected, 0.02)

    forecaster = hdcast.Forecaster(model)
    for row in frame.itertuples():
        forecaster.learn_one(row.level, {"wind": row.wind}, time=row.time)
    summary = Summary(forecaster.model)
    assert "53 readings taken, 1 refused, 2 missing" in str(summary)
    assert "for the last value" in str(summary) and "since then" not in str(Summary(model))
    assert summary.to_dict()["record"]["error"] == pytest.approx(expected[:1], 0.02)


def test_a_typed_table_row_with_and_without_its_target(serve):
    replies, _ = serve(table_model())("? 1 0", "? 1 0", *["9 1 0"] * 5, "? 1 0")
    first, second, third, *_, last = (float(fields(reply)["forecast"]) for reply in replies)
    assert first == pytest.approx(3, abs=0.5)
    assert first == second == third < last


def test_freeze_lasts_through_a_restart_and_reset_needs_a_yes(serve):
    talk = serve(table_model())
    talk("freeze")
    replies, _ = talk("9 1 0", "9 1 0", "status", "learn", "9 1 0", "reset", "? 1 0", "Reset yes")
    assert replies[0] == replies[1] != replies[6]
    assert replies[2].startswith("ok frozen") and "reset yes" in replies[5]
    assert status_of(talk(STATUS)[0][0]).state_crc == state_crc(table_model().state)


@pytest.mark.parametrize(
    ("make", "line", "cause"),
    [
        (plain_model, "21,5", "point"),
        (plain_model, "chance 5", "chance below="),
        (plain_model, "chance above=1 below=2", "either"),
        (plain_model, "chance above=1 within=9", "within"),
        (plain_model, "21 5", "0 other inputs"),
        (plain_model, "21 series=a", "one series"),
        (rooms_model, "21 time=2031-02-29", "local time"),
        (rooms_model, "21 time=2031-02-01T12:00Z", "local time"),
        (rooms_model, "21 1 shut", "series=hall"),
        (rooms_model, "21 wind=3 series=hall", "wind"),
        (rooms_model, '21 1 "shut series=hall', "quote"),
        (table_model, "1 2", "2 other inputs"),
        (table_model, "1 2 3 time=5", "no time"),
    ],
)
def test_a_mistake_names_its_cause_and_changes_nothing(serve, make, line, cause):
    (reply, status), _ = serve(make())(line, STATUS)
    assert reply.startswith("error: ") and cause in reply
    assert (status_of(status).sequence, status_of(status).state_crc) == (0, state_crc(make().state))


def test_garbage_gets_an_error_and_the_server_carries_on(serve):
    garbage = [
        "AT",
        "inf",
        "1e999",
        ".",
        "-",
        "1_0",
        "0x10",
        "1" * 5000,
        ":",
        ":R12",
        ";",
        "=",
        '""',
    ]
    replies, _ = serve(plain_model())(*garbage, b"\xff\xfe\n", b"2\x001\n", "", "21.5", "help")
    assert [reply[:6] for reply in replies[:-2]] == ["error:"] * (len(garbage) + 2)
    assert replies[-2].startswith("forecast=") and "<temperature>" in replies[-1]


def test_its_own_replies_teach_it_nothing_and_die_out(serve):
    talk = serve(plain_model())
    replies, _ = talk("21.5", "status", STATUS, "what")
    second, _ = talk(*replies, "# hdcast is ready")
    assert talk(*second)[0] == []
    assert status_of(talk(STATUS)[0][0]).sequence == 1


def test_an_unfinished_last_line_is_not_learned(serve):
    talk = serve(plain_model())
    assert talk(b"21")[0] == []
    assert status_of(talk(STATUS)[0][0]).sequence == 0


def write_frames(words):
    chunks = range(0, len(words), 64)
    return [
        request(protocol.WRITE_STATE, struct.pack("<I", at) + words[at : at + 64].tobytes())
        for at in chunks
    ]


@pytest.mark.parametrize("ending", [[request(protocol.QUIT_TRIAL)], ["status"], []])
def test_a_trial_leaves_what_was_learned_however_it_ends(serve, ending):
    model = plain_model()
    talk, vectors = serve(model), make_vectors(model, 30)
    expected, state = simulate(model, vectors)
    trial = row_frames(vectors[:10], first=31, letter=protocol.TRIAL_ROW)
    replies, _ = talk(*row_frames(vectors), request(protocol.BEGIN_TRIAL), *trial, *ending)
    assert np.array_equal(outputs_of(replies[31:41]), expected[:10])
    (refused, status), _ = talk(trial[0], STATUS)
    assert refusal_of(refused) == protocol.NO_TRIAL
    assert (status_of(status).sequence, status_of(status).state_crc) == (30, state_crc(state))


def test_a_state_can_be_sent_kept_and_read_back(serve):
    model = plain_model()
    talk, (_, state) = serve(model), simulate(model, make_vectors(model, 30))
    talk(request(protocol.BEGIN_TRIAL), *write_frames(state), request(protocol.KEEP_TRIAL))
    reads = [request(protocol.GET_STATE, struct.pack("<I", at)) for at in range(0, len(state), 64)]
    assert b"".join(map(body_of, talk(*reads)[0])) == state.tobytes()


def test_a_received_state_is_validated_before_the_kernel_sees_it(serve):
    model = plain_model()
    invalid = write_frames(np.full(64, 2**31 - 1, np.int32))
    past_the_end = request(protocol.WRITE_STATE, struct.pack("<Ii", len(model.state), 0))
    row = row_frames(make_vectors(model, 1), letter=protocol.TRIAL_ROW)
    keep, begin = request(protocol.KEEP_TRIAL), request(protocol.BEGIN_TRIAL)
    talk = serve(model)
    replies, _ = talk(*invalid, begin, *invalid, past_the_end, *row, keep, request(ord("X")))
    assert [refusal_of(reply) for reply in replies if reply.startswith(":e")] == [
        protocol.NO_TRIAL,
        protocol.OUT_OF_RANGE,
        protocol.INVALID_STATE,
        protocol.INVALID_STATE,
        protocol.UNKNOWN_REQUEST,
    ]
    assert status_of(talk(STATUS)[0][0]).state_crc == state_crc(model.state)


def test_a_damaged_state_falls_back_says_so_and_is_kept_aside(serve, tmp_path):
    model = plain_model()
    talk, vectors = serve(model), make_vectors(model, 30)
    sent = row_frames(vectors)
    talk(*sent[:10], "save", *sent[10:20])
    (newest,) = tmp_path.glob("hdcast/*.state")
    damaged = newest.read_bytes()[:-1] + b"\x55"
    newest.write_bytes(damaged)
    (status, *replies), comments = talk(STATUS, *sent[10:])
    assert "damaged; fell back to the one saved before it" in comments
    assert status_of(status).flags & protocol.FELL_BACK
    assert np.array_equal(outputs_of(replies), simulate(model, vectors)[0][10:])
    assert newest.with_suffix(".damaged").read_bytes() == damaged
    newest.write_bytes(b"")
    assert status_of(talk(STATUS)[0][0]).sequence == 10
    newest.with_suffix(".previous").write_bytes(damaged)
    assert "fell back to the exported state" in talk()[1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_cpython_saves_on_a_signal_and_lets_no_second_server_in(tmp_path, number):
    install_for_cpython(plain_model(), tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(CPYTHON_SERVER, cwd=tmp_path, **pipes) as server:
        server.stdin.write(b"21.5\n")
        assert server.stdout.readline().startswith(b"#")
        assert server.stdout.readline().startswith(b"forecast=")
        second = subprocess.run(CPYTHON_SERVER, cwd=tmp_path, input=b"9\n", capture_output=True)
        assert (second.returncode, second.stdout) == (2, b"") and b"already" in second.stderr
        server.send_signal(number)
        assert server.wait(30) == 0
    assert status_of(converse(CPYTHON_SERVER, tmp_path, STATUS)[0][0]).sequence == 1


@given(st.integers(0x41, 0x7A), st.lists(st.binary(min_size=4, max_size=4), min_size=1))
def test_the_boards_frames_are_the_standard_librarys(letter, words):
    payload = b"".join(words)
    line = bytearray(frames.line_size(len(payload)))
    line[:2] = b":%c" % letter
    frames.encode(frames.ENCODING, len(payload), line, payload, letter << 8)
    assert line == encode_frame(letter, payload)
    decoded = bytearray(len(payload) + 2)
    assert frames.decode(frames.DECODING, len(payload), line, decoded) >= 0
    assert decoded[:-2] == payload


@given(st.datetimes(min_value=datetime.datetime(1970, 1, 1)))
def test_typed_times_are_the_hosts(moment):
    expected = np.array(moment, "datetime64[ms]").astype(np.int64)
    assert typed._milliseconds(moment.isoformat()) == expected


def test_constants_repeated_for_viper_match_their_sources():
    assert (rows._SEQUENCE, rows._FRAME_CRC) == (store.SEQUENCE, store.FRAME_CRC)
    assert rows._SEQUENCE_MASK == store._SEQUENCE_MASK == protocol.SEQUENCE_MASK
    assert rows._OUT_OF_SEQUENCE == protocol.OUT_OF_SEQUENCE
    assert (rows._OUT_OF_RANGE, rows._LIMIT) == (protocol.OUT_OF_RANGE, LIMIT)
    assert rows._TIME_WRAP == TIME_WRAP


def test_serving_rows_allocates_nothing(unix_micropython, tmp_path):
    model = rooms_model()
    install_for_micropython(model, tmp_path)
    (tmp_path / "measure.py").write_text(MEASURE_HEAP)
    sent = row_frames(np.resize(make_vectors(model, 100), (100_000, 6)))
    few, many = (
        converse([unix_micropython, "measure.py"], tmp_path, *sent[:count])[0]
        for count in (100, len(sent))
    )
    assert many[-2].startswith(":ra0860100")  # row 100,000
    assert few[-1] == many[-1]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([unix_micropython, "measure.py"], cwd=tmp_path, **pipes) as server:
        for frame in sent[:10]:  # slowly, so that the server has to wait for each
            server.stdin.write(frame)
            time.sleep(0.05)
        assert server.communicate()[0].split()[-1].decode() == few[-1]
