"""The store in a program that resets after each reading, with no clock."""

import itertools
import subprocess
import sys
from array import array
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from device_fuzz import module_for
from device_models import UNIX, plain_model, rooms_model, simulate, write_files
from hypothesis import given, settings
from hypothesis import strategies as st
from journaled_flash import JournaledFlash

from hdcast.deploy import saved
from hdcast.deploy.pico import with_saved_state
from hdcast.deploy.pico.rehearsing import make_vectors
from hdcast_firmware import store
from trials import sleeping

WAKE = """\
import array, sys
sys.path.append("lib")
import model as module
from hdcast_firmware.store import Store
model = module.Model()
store = Store(model, module.IDENTITY)
*inputs, reading = {rows}[store.saved_sequence]
store.changed()
model.words[: len(inputs)] = array.array("i", inputs)
model.step_fixed(reading)
assert store.save_if_due()
"""


@pytest.fixture
def as_on_a_board(monkeypatch, tmp_path):
    module_for(plain_model()), module_for(rooms_model())  # building them needs fsync
    monkeypatch.delattr("os.fsync")
    monkeypatch.chdir(tmp_path)


def boot(model, **options):
    module = module_for(model)
    return store.Store(module.Model(), module.IDENTITY, **options)


def wake(model, reading, **options):
    saver = boot(model, **options)
    saver.changed()
    saver.model.step(reading)
    assert saver.save_if_due()
    return saver


def on_littlefs(micropython, folder, model, rows, files=()):
    program = {"main.py": WAKE.format(rows=rows.tolist()).encode(), **dict(files)}
    flash = JournaledFlash(
        folder, sleeping.library_files({"model": model}, UNIX, "viper") | program
    )
    return flash, lambda: subprocess.run(
        [micropython, flash.boot, "main.py"], cwd=flash.cwd, check=True
    )


@pytest.mark.parametrize("room", ["empty", "full", "moving"])
def test_a_power_cut_at_any_write_loses_at_most_that_wake(unix_micropython, tmp_path, room):
    model, wakes = rooms_model(), 45
    rows = make_vectors(model, wakes)
    states = [simulate(model, rows[:count])[1] for count in range(wakes + 1)]
    first = 3 if room == "moving" else 0
    in_root = {saved.stem(model) + ".state": saved.Saved(model.with_state(states[3]), 3).to_bytes()}
    flash, run = on_littlefs(unix_micropython, tmp_path, model, rows, in_root if first else {})
    if room == "full":
        flash.fill(leaving_blocks=3 + 2 * (len(saved.Saved(model).to_bytes()) // 4096 + 1))
    installed = {path for path in flash.files() if "hdcast-" not in path}
    for _ in range(first, wakes):
        run()
    assert not in_root.keys() & flash.files().keys()
    found = []
    for number, (files, _) in enumerate(itertools.groupby(flash.after_every_cut())):
        assert installed <= files.keys()
        (tmp_path / str(number)).mkdir()
        write_files(tmp_path / str(number), {p: d for p, d in files.items() if "hdcast-" in p})
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path / str(number))
            rebooted = boot(model)
        found.append(rebooted.saved_sequence)
        assert np.array_equal(rebooted.model.words, states[found[-1]]) and not rebooted.fell_back
    assert found == sorted(found) and set(found) == set(range(first, wakes + 1))


ACTIONS = {
    "step": lambda model, n: model.step(20 + n, [n, "shut"], series=n % 2),
    "timed": lambda model, n: model.step(21.0, time=3600 * n),
    "missing": lambda model, n: model.step(None),
    "extreme": lambda model, n: model.step_fixed((1 << 29) + n),
    "freeze": lambda model, n: model.freeze(n % 2),
    "reset": lambda model, n: model.reset(),
    "load": lambda model, n: model.load(
        array("i", simulate(rooms_model(), make_vectors(rooms_model(), n))[1])
    ),
    "burst": lambda model, n: [model.step(at % 5) for at in range(140 * n) if n in (1, 8)],
}
_ACTION = st.tuples(st.sampled_from([*ACTIONS, "step", "step", "timed"]), st.integers(1, 8))


@settings(max_examples=15)
@given(st.lists(st.lists(_ACTION, max_size=4), max_size=20))
def test_whatever_a_wake_does_the_next_one_finds_it(tmp_path_factory, wakes):
    model, folder = rooms_model(), tmp_path_factory.mktemp("board")
    awake = module_for(model).Model()
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("os.fsync")
        for actions in [*wakes, []]:
            saver = boot(model, folder=str(folder))
            assert bytes(saver.model.words) == bytes(awake.words)
            for name, number in actions:
                saver.changed()
                for each in (saver.model, awake):
                    ACTIONS[name](each, number)
                assert saver.save_if_due()
    for path in folder.glob("*.state"):
        assert with_saved_state(model, path).state[1:].tobytes() == bytes(awake.words[1:])


def test_steps_that_the_store_does_not_see_are_saved_too(as_on_a_board):
    module, awake = module_for(plain_model()), module_for(plain_model()).Model()
    for reading in range(0, 500, 100):
        model = module.Model()
        step = model.step_fixed
        saver = store.Store(model, module.IDENTITY)
        saver.changed()
        step(reading), awake.step_fixed(reading)
        assert saver.save_if_due()
    assert bytes(boot(plain_model()).model.words) == bytes(awake.words)


def test_under_linux_each_run_saves_its_whole_state(tmp_path):
    for reading in range(3):
        last = wake(plain_model(), reading, folder=str(tmp_path), medium=(4096, 2))
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".previous", ".state"]
    assert bytes(boot(plain_model(), folder=str(tmp_path)).model.words) == bytes(last.model.words)


def test_a_program_that_stays_awake_goes_over_to_the_timer(as_on_a_board):
    saver, saves = boot(plain_model()), 0
    kernel = module_for(plain_model()).Model().step_fixed
    for reading in range(500):
        saver.changed()
        saver.model.step(reading % 7)
        assert saver.save_if_due()
        saves += not saver.unsaved()
    assert 32 <= saves <= 64
    assert saver.model.step_fixed.__name__ == kernel.__name__


def test_the_timer_takes_over_even_after_the_ticks_have_wrapped(as_on_a_board, monkeypatch):
    clock, wrap = [0], 1 << 30
    monkeypatch.setattr(store, "ticks_ms", lambda: clock[0] % wrap)
    monkeypatch.setattr(store, "ticks_diff", lambda a, b: (a - b + wrap // 2) % wrap - wrap // 2)
    saver = boot(plain_model())
    for reading in range(100):
        clock[0] += 4 * 3_600_000
        saver.changed()
        saver.model.step(reading % 7)
        assert saver.save_if_due() and not saver.unsaved()


def test_a_damaged_journal_is_reported_and_a_stale_one_ignored(as_on_a_board, tmp_path):
    for reading in range(4):
        wake(plain_model(), reading)
    (journal,), (state,) = tmp_path.rglob("*.journal"), tmp_path.rglob("*.state")
    sound = journal.read_bytes()
    journal.write_bytes(sound[:-5] + b"!" + sound[-4:])
    assert "journal is damaged" in wake(plain_model(), 9).note
    assert (boot(plain_model()).saved_sequence, boot(plain_model()).fell_back) == (2, False)
    state.unlink()  # a user starts afresh, and the same first reading makes the same state
    wake(plain_model(), 0)
    assert boot(plain_model()).saved_sequence == 1


def test_ctrl_c_at_any_line_and_then_a_save_keeps_every_step(as_on_a_board, tmp_path):
    """As a program that saves in a `finally` does."""
    model, checkpoint_at = plain_model(), 3
    for cut in itertools.count():
        folder, lines, steps = str(tmp_path / str(cut)), itertools.count(), []
        wake(model, 1, folder=folder)
        saver = boot(model, folder=folder)

        def trace(frame, event, _, cut=cut, lines=lines):
            if frame.f_code.co_name in ("_fingerprint", "<lambda>", "<listcomp>"):
                return None  # viper cannot be interrupted
            if not frame.f_code.co_filename.endswith(("store.py", "checkpoints.py")):
                return None
            if event == "line" and next(lines) == cut:
                raise KeyboardInterrupt
            return trace

        def run(saver=saver, steps=steps, trace=trace):
            sys.settrace(trace)
            try:
                for reading in range(1, 5):
                    saver.changed()
                    saver.model.step(reading) if reading != checkpoint_at else saver.model.reset()
                    saver.save_if_due()
            except KeyboardInterrupt:
                return True
            finally:
                sys.settrace(None)

        with ThreadPoolExecutor() as thread:
            interrupted = thread.submit(run).result()
        saver.changed()
        assert saver.save()
        assert bytes(boot(model, folder=folder).model.words) == bytes(saver.model.words)
        if not interrupted:
            break
    assert cut > 100


def test_with_no_room_for_a_state_a_wake_says_so_and_erases_nothing(unix_micropython, tmp_path):
    model = rooms_model()
    flash, run = on_littlefs(unix_micropython, tmp_path, model, make_vectors(model, 2))
    run()
    flash.fill(leaving_blocks=model.state.nbytes // 4096)
    unsaved = "store.changed(); model.reset(); assert not store.save_if_due() and store.problem"
    flash.add({"main.py": (WAKE.partition("*inputs")[0] + unsaved).encode()})
    run()
    assert not list(flash.operations())


def test_a_boot_loop_that_learns_nothing_writes_nothing(unix_micropython, tmp_path):
    model = plain_model()
    flash, run = on_littlefs(unix_micropython, tmp_path, model, make_vectors(model, 3))
    for _ in range(3):
        run()
    idle = WAKE.partition("*inputs")[0] + "assert store.save_if_due() and store.save()"
    flash.add({"main.py": idle.encode()})
    run()
    assert not list(flash.operations())


def test_a_boot_loop_that_learns_is_stopped_once_the_flash_is_worn(unix_micropython):
    short, long = (
        sleeping.wear(unix_micropython, plain_model(), 12, wakes, endurance=20, stamps=False)
        for wakes in (2000, 3000)
    )
    assert short == long and 500 < short.saved < 2000


def test_wakes_spread_few_erases_over_a_nearly_full_flash(unix_micropython):
    wakes = 12_000
    wear = sleeping.wear(unix_micropython, plain_model(), 12, wakes, stamps=False)
    assert wear.saved == wakes and wear.erases < wakes / 7
    # A folder stays on a block for 100 erases, which a short run cannot average out.
    assert wear.most_erases - 200 < wear.estimate < 80_000 * wakes / sleeping.TEN_YEARS_OF_MINUTES


@pytest.mark.firmware
def test_the_frost_node_equals_the_simulator(firmware_image):
    assert len(sleeping.run_node(firmware_image, 6)) == 6
