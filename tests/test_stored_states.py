"""What boards, Pis and C programs saved under each release must carry on, whole."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from commands import refusal, succeed
from device_models import converse, plain_model, row_frames, simulate, write_files
from loopback_pi import loopback_pi
from stored_samples import INSTALLED, samples
from unix_board import UnixBoard

import hdcast
from hdcast.deploy import pi, saved
from hdcast.deploy.pico import SerialTarget, deploy, pull, pull_stored, with_saved_state
from hdcast.deploy.pico.rehearsing import make_vectors
from hdcast.errors import HdcastError
from hdcast.model import modelfile
from hdcast.model.stored import Stored
from hdcast.run.simulator import Simulator
from hdcast_firmware import store

each_install = pytest.mark.parametrize("sample", samples(INSTALLED), ids=str)
VERSION_1 = samples(INSTALLED)[0]


def is_learned(model, sample):
    learned = hdcast.load(sample.learned)
    return model.identity == learned.identity and np.array_equal(model.state, learned.state)


def resaved(path):
    return modelfile.from_bytes(modelfile.to_bytes(hdcast.load(path)))


@pytest.mark.parametrize("sample", samples(), ids=str)
def test_a_state_file_opens_with_its_model_even_once_that_is_saved_again(sample):
    assert is_learned(with_saved_state(resaved(sample.trained), sample.state), sample)


@each_install
def test_pull_takes_a_state_file_or_a_struct_of_either_layout(sample, tmp_path):
    today, old = tmp_path / "today.bin", sample.folder / "struct.bin"
    today.write_bytes(hdcast.load(sample.learned).state.tobytes())
    for state in (sample.state, old, today):
        succeed("pull", "--model", sample.trained, "--state", state, "-o", tmp_path / "out.hdc")
        assert is_learned(hdcast.load(tmp_path / "out.hdc"), sample)


def test_a_struct_that_two_layouts_could_read_is_refused(tmp_path):
    header = json.loads(json.dumps(plain_model().behaviour()))
    lanes = next(field for field in header["state"] if field["name"] == "forecast_low")
    other = next(field for field in header["state"] if field["name"] == "forecast_high")
    lanes["name"], other["name"] = other["name"], lanes["name"]
    header |= {"identity": 1, "origins": [], "preset": None, "period_ms": None}
    header |= {"reading": {}, "notes": {}}
    state = simulate(plain_model(), make_vectors(plain_model(), 20, rough=False))[1]
    model = modelfile.opened(Stored.of(2, header, plain_model().program.tables, state))
    (tmp_path / "struct").write_bytes(state.tobytes())
    with pytest.raises(HdcastError, match="layouts of two releases"):
        with_saved_state(model, tmp_path / "struct")


def relabelled(data, at, value):
    header = bytearray(data[:28])
    header[at : at + len(value)] = value
    return store.sealed(bytes(header)) + data[32:]


def test_a_state_that_does_not_fit_is_refused_by_its_cause(tmp_path):
    model = hdcast.load(VERSION_1.learned)
    old, struct = VERSION_1.state.read_bytes(), (VERSION_1.folder / "struct.bin").read_bytes()
    today = saved.Saved(model).to_bytes()
    words_end = store.HEADER_BYTES + model.state.nbytes
    for data, cause in [
        (samples("series")[0].state.read_bytes(), "belongs to the model"),
        (old[:-4], "is damaged"),
        (old + bytes(4), "another layout"),
        (relabelled(old, 4, b"\x03"), "version 3, from a later hdcast"),
        (today[:words_end] + store.sealed(b"head tail" + bytes(4)), "another layout"),
        (struct + bytes(2), f"has {len(struct) + 2:,} bytes"),
        (struct[::-1], "out of bounds"),
        (b"", "has 0 bytes"),
    ]:
        (tmp_path / "state").write_bytes(data)
        options = ["--model", VERSION_1.trained, "--state", tmp_path / "state"]
        assert cause in refusal("pull", *options, "-o", tmp_path / "out.hdc")
    assert not (tmp_path / "out.hdc").exists()


@each_install
def test_a_released_server_is_pulled_and_carries_on_after_a_deploy(
    sample, unix_micropython, tmp_path
):
    model, learned = hdcast.load(sample.trained), hdcast.load(sample.learned)
    rows = make_vectors(learned, 20, rough=False)
    expected, state = simulate(learned, rows)
    sample.unpack("server", tmp_path / "flash")
    with UnixBoard(unix_micropython, tmp_path) as board:
        assert is_learned(pull(board.port), sample)
        if model.origins:
            with pytest.raises(HdcastError, match="deploy it again, which keeps"):
                SerialTarget(model, board.port)
        with pytest.raises(HdcastError, match="--discard-learning"):
            deploy(plain_model(), board.port)
        assert deploy(resaved(sample.trained), board.port).kept_learning
        if model.origins:
            kept = board.files()[f"hdcast/{sample.state.name}.kept"]
            assert kept[32:] == sample.state.read_bytes()[32:]
        with SerialTarget(model, board.port) as target:
            assert np.array_equal(target.run(rows), expected)
        assert deploy(model, board.port).kept_learning
        assert np.array_equal(pull(board.port).state, state)


def test_what_was_pulled_from_a_released_server_may_replace_it(unix_micropython, tmp_path):
    VERSION_1.unpack("server", tmp_path / "flash")
    with UnixBoard(unix_micropython, tmp_path) as board:
        pulled = pull(board.port)
        later = pulled.with_state(simulate(pulled, make_vectors(pulled, 5))[1])
        with pytest.raises(HdcastError, match="--discard-learning"):
            deploy(later, board.port)
        assert not deploy(pulled, board.port).kept_learning
        assert is_learned(pull(board.port), VERSION_1)


WAKE = """
import model as module
from hdcast_firmware.store import Store
model = module.Model()
store = Store(model, module.IDENTITY)
print(store.note)
store.changed()
model.step_fixed(100)
assert store.save()
"""


def wake(micropython, board):
    options = {"cwd": board.folder, "env": {"MICROPYPATH": "lib"}, "text": True}
    return subprocess.check_output([micropython, "-c", WAKE], **options).strip()


def after_wakes(model, count):
    simulator = Simulator(model)
    for _ in range(count):
        simulator.step_fixed(100)
    return simulator.state()


@each_install
def test_a_users_own_program_carries_on_after_a_deploy(sample, unix_micropython, tmp_path):
    model = hdcast.load(sample.trained)
    sample.unpack("library", tmp_path / "flash")
    with UnixBoard(unix_micropython, tmp_path) as board:
        states = {path: data for path, data in board.files().items() if "hdcast-" in path}
        assert is_learned(pull_stored(model, board.port), sample)
        assert deploy(model, board.port, library=True).kept_learning
        assert states.items() <= board.files().items()
        assert [wake(unix_micropython, board) for _ in range(2)] == ["using the saved state"] * 2
        deploy(model, board.port, library=True)
        expected = after_wakes(hdcast.load(sample.learned), 2)
        assert np.array_equal(pull_stored(model, board.port).state, expected)


def test_pull_takes_the_state_of_the_model_file_that_is_named(unix_micropython, tmp_path, capsys):
    first = plain_model()
    second, third = (first.with_state(after_wakes(first, count)) for count in (5, 9))
    with UnixBoard(unix_micropython, tmp_path) as board:
        states = {
            saved.stem(m): saved.Saved(m.with_state(after_wakes(m, 1))) for m in (first, second)
        }
        write_files(board.folder, {f"mine/{k}.state": v.to_bytes() for k, v in states.items()})
        assert np.array_equal(pull_stored(second, board.port).state, after_wakes(first, 6))
        assert "another start" in capsys.readouterr().err
        with pytest.raises(HdcastError, match="name the model file that was deployed"):
            pull_stored(third, board.port)


def test_a_released_module_keeps_its_learning_under_a_renewed_store(unix_micropython, tmp_path):
    VERSION_1.unpack("library", tmp_path / "flash")
    with UnixBoard(unix_micropython, tmp_path) as board:
        deploy(plain_model(), board.port, name="other", library=True, with_store=True)
        assert [wake(unix_micropython, board) for _ in range(2)] == ["using the saved state"] * 2
        states = [path for path in board.files() if "hdcast-" in path]
    assert all(path.startswith(f"{store.FOLDER}/") for path in states)
    moved = board.folder / store.FOLDER / VERSION_1.state.name
    assert saved.parse(hdcast.load(VERSION_1.trained), moved.read_bytes()).sequence == 1008 + 2


def test_a_module_copied_by_hand_says_that_it_starts_afresh(unix_micropython, tmp_path):
    model = hdcast.load(VERSION_1.trained)
    with UnixBoard(unix_micropython, tmp_path) as board:
        deploy(model, board.port, library=True, with_store=True)
        longer = relabelled(VERSION_1.state.read_bytes(), 16, b"\x09")
        (board.folder / VERSION_1.state.name).write_bytes(longer)
        assert "of another model or release" in wake(unix_micropython, board)
        (backup,) = deploy(model, board.port, library=True).backups
        assert backup == f"{store.FOLDER}/{saved.stem(model)}.state.bak"
        assert is_learned(pull_stored(model, board.port), VERSION_1)


@each_install
def test_a_released_pi_is_pulled_and_carries_on_after_a_deploy(sample, tmp_path):
    model, learned = hdcast.load(sample.trained), hdcast.load(sample.learned)
    rows = make_vectors(learned, 20, rough=False)
    with loopback_pi(tmp_path) as target:
        login = {"host": target.host, "ssh_config": target.config}
        current = sample.unpack("pi", target.home) / pi.deploying.HOME / "model/current"
        assert is_learned(pi.pull(**login), sample)
        (target.home / "service-fails").touch()
        with pytest.raises(HdcastError, match="what ran before is back"):
            pi.deploy(model, serial_port=os.devnull, **login)
        assert is_learned(pi.pull(**login), sample)
        (target.home / "service-fails").unlink()
        assert "carries on" in " ".join(pi.deploy(model, serial_port=os.devnull, **login))
        assert ("--user stop hdcast-model.service" in target.calls()) == bool(model.origins)
        server = ["python3", "-E", current / "serve_model.py"]
        converse(server, tmp_path, *row_frames(rows, first=1 + sequence_of(sample)))
        pi.deploy(model, service=False, **login)
        assert np.array_equal(pi.pull(**login).state, simulate(learned, rows)[1])
        assert (current / "state" / sample.state.name).exists()


def sequence_of(sample):
    return int.from_bytes(sample.state.read_bytes()[16:20], "little")


def test_exporting_over_a_pis_folder_carries_its_learning_on(tmp_path):
    model = hdcast.load(VERSION_1.trained)
    (tmp_path / "state").mkdir()
    shutil.copy(VERSION_1.state, tmp_path / "state")
    hdcast.export(model, tmp_path, board="pi")
    carried = tmp_path / "state" / f"{saved.stem(model)}.state"
    assert is_learned(with_saved_state(model, carried), VERSION_1)


@pytest.mark.firmware
@each_install
def test_a_released_pico_is_pulled_and_carries_on_after_a_deploy(sample, boot_pico, tmp_path):
    paths = [path for path in sample.unpack("pico", tmp_path).rglob("*") if path.is_file()]
    pico = boot_pico({path.relative_to(tmp_path).as_posix(): path.read_bytes() for path in paths})
    assert is_learned(pull(pico.port), sample)
    assert deploy(hdcast.load(sample.trained), pico.port).kept_learning
    assert is_learned(pull(pico.port), sample)
