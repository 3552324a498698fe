"""Saved state: power cuts, Ctrl-C, a full filesystem, wear, and hostile files."""

import itertools
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from device_fuzz import fuzz_protocol, fuzz_saved_state, module_for, random_lines, serve_bytes
from device_models import (
    UNIX,
    converse,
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
    write_files,
)
from journaled_flash import BLOCK, JournaledFlash

import hdcast_boards
from hdcast.deploy.pico import board_files
from hdcast.deploy.pico.rehearsing import flash_bytes, make_vectors
from hdcast.deploy.saved import Saved
from hdcast.model.stored import state_crc
from hdcast_firmware import protocol, store
from hdcast_firmware.session import Session

SAVE, STATUS = request(protocol.SAVE), request(protocol.STATUS)
TEN_YEARS = 10 * 365.25 * 86400


def new_store(folder, model=None):
    module = module_for(model or plain_model())
    return store.Store(module.Model(), module.IDENTITY, str(folder), sleeps=False)


def on_littlefs(micropython, folder, model, blocks=64):
    flash = JournaledFlash(folder, board_files(model, "model", UNIX, "viper"), blocks)
    return flash, lambda *lines: converse([micropython, flash.boot, "main.py"], flash.cwd, *lines)


def state_blocks(model):
    return flash_bytes(len(Saved(model).to_bytes())) // BLOCK


@pytest.mark.parametrize("full", [False, True])
def test_a_power_cut_at_any_flash_operation_leaves_the_old_or_the_new_state(
    unix_micropython, tmp_path, full
):
    model, saves = rooms_model(), 7
    flash, talk = on_littlefs(unix_micropython, tmp_path, model, blocks=96)
    if full:
        flash.fill(leaving_blocks=2 * state_blocks(model))
    vectors = make_vectors(model, saves)
    replies, _ = talk(*[line for frame in row_frames(vectors) for line in (frame, SAVE)])
    assert status_of(replies[-1]).saved_sequence == saves
    states = [simulate(model, vectors[:count])[1].tobytes() for count in range(saves + 1)]
    found = []
    for number, (files, _) in enumerate(itertools.groupby(flash.after_every_cut())):
        saved = {path: data for path, data in files.items() if "/hdcast-" in path}
        (tmp_path / str(number) / "hdcast").mkdir(parents=True)
        write_files(tmp_path / str(number), saved)
        rebooted = new_store(tmp_path / str(number) / "hdcast", model)
        found.append(rebooted.saved_sequence)
        assert bytes(rebooted.model.words) == states[found[-1]] and not rebooted.fell_back
    assert found == sorted(found) and set(found) == set(range(saves + 1))


def test_with_no_room_at_all_it_says_so_and_serves_on(unix_micropython, tmp_path):
    model = rooms_model()
    flash, talk = on_littlefs(unix_micropython, tmp_path, model, blocks=96)
    vectors = make_vectors(model, 20)
    sent = row_frames(vectors)
    talk(*sent[:10])
    flash.fill(leaving_blocks=0)
    begin = request(protocol.BEGIN_TRIAL)
    (*rows, refused, no_trial, typed, status), comments = talk(
        *sent[10:], SAVE, begin, "save", STATUS
    )
    expected, state = simulate(model, vectors)
    assert np.array_equal(outputs_of(rows), expected[10:])
    assert refusal_of(refused) == refusal_of(no_trial) == protocol.STORAGE_FAILED
    assert "full" in typed and "NOT saved" in comments
    assert status_of(status).flags & protocol.SAVE_FAILED
    assert status_of(status).state_crc == state_crc(state)
    assert status_of(talk(STATUS)[0][0]).sequence == 10


def test_ctrl_c_at_any_line_of_the_server_loses_no_answered_row(tmp_path, monkeypatch):
    monkeypatch.delattr("os.fsync")  # as on a board
    model = plain_model()
    vectors = make_vectors(model, 4, rough=False)
    sent, trial = row_frames(vectors), row_frames(vectors[:1], 4, protocol.TRIAL_ROW)
    begin = request(protocol.BEGIN_TRIAL)
    script = b"".join([sent[0], SAVE, sent[1], SAVE, sent[2], begin, *trial, sent[3], b"save\n"])
    states = [simulate(model, vectors[:count])[1].tobytes() for count in range(5)]
    reached = set()
    for cut in itertools.count():
        folder = tmp_path / str(cut)
        folder.mkdir()
        session = Session(module_for(model), str(folder), "", store.NOR_FLASH)
        with ThreadPoolExecutor() as thread:  # raising from a tracer spoils the thread's exc_info
            interrupted, answered = thread.submit(run_until_line, cut, session, script).result()
        assert session.save()  # as the board does on its way out
        rebooted = new_store(folder)
        assert bytes(rebooted.model.words) == states[answered] and not rebooted.fell_back
        reached.add(answered)
        if not interrupted:
            break
    assert reached == set(range(5))


def run_until_line(cut, session, script):
    """Raise KeyboardInterrupt at line `cut` of the bytecode. Viper code cannot be interrupted."""
    lines, steps, step = itertools.count(), [], session.model.step_fixed
    session.model.step_fixed = lambda reading: (steps.append(not session.in_trial), step(reading))

    files = ("store.py", "checkpoints.py", "session.py", "server.py")

    def trace(frame, event, _):
        if not frame.f_code.co_filename.endswith(files):
            return None
        if event == "line" and next(lines) == cut:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        serve_bytes(session, script)
    except KeyboardInterrupt:
        return True, sum(steps)
    finally:
        sys.settrace(previous)
    return False, sum(steps)


def test_saves_keep_to_their_rate_however_often_they_are_wanted(tmp_path, monkeypatch):
    clock = [0]
    monkeypatch.setattr(store, "ticks_ms", lambda: clock[0])
    saver, saves, oldest = new_store(tmp_path), 0, 0
    for _ in range(20 * saver.interval):
        clock[0] += 1000
        saver.changed()
        assert saver.flush() and saver.save_if_due()
        saves += not saver.unsaved()
        oldest = max(oldest, saver.unsaved())
    assert 20 <= saves <= 20 + 8 and oldest <= saver.interval


@pytest.mark.parametrize("free_blocks", [12, 60])
def test_the_default_rate_lets_littlefs_last_ten_years(unix_micropython, tmp_path, free_blocks):
    model, saves = rooms_model(), 1000
    flash, talk = on_littlefs(unix_micropython, tmp_path, model, blocks=160)
    flash.fill(leaving_blocks=free_blocks + 2 * state_blocks(model))
    replies, _ = talk(*["learn", "save"] * saves, "status")
    interval = int(replies[-1].split("save_every=")[1].split("s")[0])
    erases = Counter(address for address, data in flash.operations() if data is None)
    assert 0 < max(erases.values()) / saves * TEN_YEARS / interval < 100_000


def test_a_pico_with_a_small_model_saves_every_few_minutes(tmp_path, monkeypatch):
    blocks = hdcast_boards.load("pico").filesystem_bytes // BLOCK
    monkeypatch.setattr("os.statvfs", lambda _: (BLOCK, BLOCK, blocks, blocks - 25, blocks - 25))
    assert 60 <= new_store(tmp_path, rooms_model()).interval <= 240


def test_another_model_neither_reads_nor_replaces_a_state(tmp_path):
    first = new_store(tmp_path)
    first.changed()
    assert first.save()
    (path,) = tmp_path.iterdir()
    other = new_store(tmp_path, table_model())
    other.changed()
    assert not other.fell_back and other.save()
    assert new_store(tmp_path).saved_sequence == 1
    (other_path,) = set(tmp_path.iterdir()) - {path}
    other_path.write_bytes(path.read_bytes())
    assert new_store(tmp_path, table_model()).fell_back


def test_fuzzed_states(tmp_path):
    rng = random.Random(0)
    for _ in range(200):
        fuzz_saved_state(rooms_model(), rng, tmp_path)


@pytest.mark.parametrize("make", [plain_model, rooms_model, table_model])
def test_fuzzed_lines(make):
    rng = random.Random(0)
    for _ in range(40):
        fuzz_protocol(make(), rng)


def test_fuzzed_lines_under_micropython(unix_micropython, tmp_path):
    model = rooms_model()
    install_for_micropython(model, tmp_path)
    lines = random_lines(model, random.Random(1), 5000).replace(b"\x03", b"")
    command = [unix_micropython, "main.py"]
    replies, _ = converse(command, tmp_path, lines, "", request(protocol.QUIT_TRIAL))
    assert status_of(replies[-1]).identity == model.identity
