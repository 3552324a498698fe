"""The folder for a Pi, and deploying it over ssh."""

import base64
import io
import itertools
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from commands import refusal, succeed
from device_models import converse, outputs_of, plain_model, rooms_model, row_frames, simulate
from elftools.elf.elffile import ELFFile
from loopback_pi import loopback_pi
from numpy.testing import assert_array_equal

import hdcast
import hdcast_boards
from hdcast.deploy import pi
from hdcast.deploy.pi import deploying, installer, ssh
from hdcast.deploy.pico.rehearsing import make_vectors
from hdcast.errors import HdcastError
from hdcast_firmware import linux

BOARD = hdcast_boards.load("pi")
SITE = f"{deploying.HOME}/model"
UNIT = ".config/systemd/user/hdcast-model.service"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with loopback_pi(tmp_path_factory.mktemp("pi")) as running:
        yield running


@pytest.fixture
def target(server):
    shutil.rmtree(server.home)
    server.home.mkdir()
    return server


def deploy(target, model, **options):
    options = {"service": False, "serial_port": os.devnull, **options}
    return " ".join(pi.deploy(model, target.host, ssh_config=target.config, **options))


def serve(folder, rows, first=1):
    """Run the folder's server on nothing but the standard library."""
    command = [sys.executable, "-S", "-E", folder / "serve_model.py"]
    return outputs_of(converse(command, folder.parent, *row_frames(rows, first))[0])


def learn(target, model):
    rows = make_vectors(model, 20, rough=False)
    serve(target.home / SITE / "current", rows)
    return simulate(model, rows)[1]


def pulled(target):
    return pi.pull(target.host, ssh_config=target.config)


def test_exported_folder_serves_and_carries_on(tmp_path):
    model, folder = rooms_model(), tmp_path / "out"
    paths = hdcast.export(model, folder, board="pi")
    assert {path for path in folder.rglob("*") if path.is_file()} == set(paths)
    rows = make_vectors(model, 60)
    expected = simulate(model, rows)[0]
    assert_array_equal(serve(folder, rows[:30]), expected[:30])
    assert_array_equal(serve(folder, rows[30:], 31), expected[30:])
    for machine, architecture in {"arm": "ARM", "aarch64": "AArch64"}.items():
        library = ELFFile(io.BytesIO((folder / f"libmodel-{machine}.so").read_bytes()))
        assert (library.get_machine_arch(), library["e_type"]) == (architecture, "ET_DYN")
        symbols = library.get_section_by_name(".dynsym").iter_symbols()
        assert not [s.name for s in symbols if s.name and s["st_shndx"] == "SHN_UNDEF"]


def test_c_source_serves_other_machines(tmp_path):
    model = plain_model()
    pi.export_folder(model, tmp_path, BOARD, "model")
    for library in tmp_path.glob("*.so"):
        library.unlink()
    build = ["cc", "-O2", "-shared", "-fPIC", "libmodel.c", "-o", "libmodel.so"]
    subprocess.run([sys.executable, "-m", "ziglang", *build], cwd=tmp_path, check=True)
    rows = make_vectors(model, 30)
    assert_array_equal(serve(tmp_path, rows), simulate(model, rows)[0])


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    pi.export_folder(plain_model(), tmp_path, BOARD, "model")
    done = subprocess.run(
        [shutil.which("systemd-analyze"), "--user", "verify", tmp_path / "hdcast-model.service"],
        env={"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)},
        capture_output=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_deploy_and_pull_from_the_command_line(target, tmp_path):
    model = rooms_model()
    hdcast.save(model, tmp_path / "m.hdc")
    login = ["--host", target.host, "--ssh-config", target.config]
    done = succeed(
        "deploy", tmp_path / "m.hdc", "--board", "pi", *login, "--serial-port", os.devnull
    )
    assert "identical to the simulator" in done.out and f"serves it on {os.devnull}" in done.out
    assert {"--user enable hdcast-model.service", "--user restart hdcast-model.service"} < set(
        target.calls()
    )
    start = f"%h/{SITE}/current/serve_model.py --port {os.devnull}\n"
    assert start in (target.home / UNIT).read_text()
    state = learn(target, model)
    succeed("pull", *login, "-o", tmp_path / "learned.hdc")
    assert_array_equal(hdcast.load(tmp_path / "learned.hdc").state, state)
    assert target.calls()[-1] == "--user try-restart hdcast-model.service"
    assert "no model called other" in refusal(
        "pull", *login, "--name", "other", "-o", tmp_path / "x"
    )


@pytest.mark.parametrize(
    ("compatible", "device"),
    [
        (b"raspberrypi,5-model-b\0brcm,bcm2712\0", "/dev/ttyAMA0"),
        (b"raspberrypi,4-model-b\0brcm,bcm2711\0", "/dev/serial0"),
    ],
)
def test_the_default_device_is_the_one_on_the_header(tmp_path, compatible, device):
    (tmp_path / "compatible").write_bytes(compatible)
    assert linux.device_path(pi.folder.DEFAULT_SERIAL_PORT, tmp_path / "compatible") == device
    assert linux.device_path("/dev/ttyUSB0", tmp_path / "compatible") == "/dev/ttyUSB0"


def test_learning_is_dropped_only_when_asked(target):
    model = plain_model()
    deploy(target, model)
    state = learn(target, model)
    assert "earlier models learned is kept" in deploy(target, plain_model(80))
    assert_array_equal(pulled(target).state, plain_model(80).state)
    assert "carries on" in deploy(target, model)
    assert_array_equal(pulled(target).state, state)
    deploy(target, model, forget=True)
    assert_array_equal(pulled(target).state, model.state)
    assert not list(target.home.rglob("*.state"))
    assert len(list((target.home / SITE / "releases").iterdir())) == 2


def test_failures_leave_the_old_model(target):
    model = plain_model()
    deploy(target, model, service=True)
    state, unit = learn(target, model), (target.home / UNIT).read_text()
    (target.home / "service-fails").touch()
    with pytest.raises(HdcastError, match="did not start"):
        deploy(target, plain_model(80), service=True, forget=True, serial_port="/dev/zero")
    with pytest.raises(HdcastError, match="cannot open /dev/absent"):
        deploy(target, plain_model(80), service=True, serial_port="/dev/absent")
    request = deploying.install_request(plain_model(80), "model", BOARD, None)
    with pytest.raises(HdcastError, match="differ from the simulator's"):
        ssh.ask(target.host, request | {"crc": 0}, (), target.config)
    assert (target.home / UNIT).read_text() == unit
    assert_array_equal(pulled(target).state, state)


def test_pull_skips_a_damaged_state_and_says_so(target, capsys):
    model = plain_model()
    deploy(target, model)
    state = learn(target, model)
    (newest,) = target.home.rglob("*.state")
    newest.rename(newest.with_suffix(".previous"))
    newest.write_bytes(b"damaged")
    assert_array_equal(pulled(target).state, state)
    assert "damaged" in capsys.readouterr().err


def test_pull_does_not_stop_a_server_that_could_not_save(target, monkeypatch, capsys):
    deploy(target, plain_model(), service=True)
    monkeypatch.setenv("HOME", str(target.home))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4096))
    monkeypatch.setattr(installer, "_systemctl", lambda *_: pytest.fail("it was restarted"))
    installer.answer(deploying._request("fetch", "model"))
    assert "too full" in capsys.readouterr().out


def test_a_users_own_unit_is_left_alone(target):
    (target.home / UNIT).parent.mkdir(parents=True)
    (target.home / UNIT).write_text("mine")
    with pytest.raises(HdcastError, match="is not hdcast's"):
        deploy(target, plain_model(), service=True)
    assert (target.home / UNIT).read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"host": "-V"}, "not a host"),
        ({"host": "pi; true"}, "not a host"),
        ({"name": "../up"}, "--name"),
        ({"serial_port": "/dev/null\nUser=root"}, "--serial-port"),
        ({"ssh_options": ["User=nobody-of-that-name"]}, "ssh failed.*Permission denied"),
    ],
)
def test_mistakes_change_nothing(target, options, message):
    with pytest.raises(HdcastError, match=message):
        pi.deploy(plain_model(), **{"host": target.host, **options}, ssh_config=target.config)
    assert not list(target.home.iterdir())


KILLED_INSTALLER = """
import json, os, runpy, sys
answer, left = runpy.run_path(sys.argv[1])["answer"], int(sys.argv[2])
def kill_in_time(event, _):
    global left
    if event in ("os.rename", "os.symlink", "os.remove", "os.rmdir", "subprocess.Popen"):
        left -= 1
        if left == 0:
            os._exit(9)
sys.addaudithook(kill_in_time)
answer(json.load(sys.stdin))
"""


def test_an_installer_killed_at_any_point_leaves_old_or_new(target, tmp_path):
    deploy(target, plain_model())
    learn(target, plain_model())
    request = deploying.install_request(plain_model(80), "model", BOARD, None) | {"forget": True}

    def installed(home):
        current = home / SITE / "current"
        files = {path: (current / path).read_bytes() for path in request["files"]}
        return files, [path.read_bytes() for path in (current / "state").iterdir()]

    def install(home, operations):
        command = [
            sys.executable,
            "-S",
            "-c",
            KILLED_INSTALLER,
            installer.__file__,
            f"{operations}",
        ]
        message = json.dumps(request).encode()
        return subprocess.run(
            command, input=message, env={"HOME": str(home)}, check=False
        ).returncode

    old = installed(target.home)
    new = {path: base64.b64decode(content) for path, content in request["files"].items()}, []
    outcomes = []
    for operations in itertools.count(1):
        home = shutil.copytree(target.home, tmp_path / str(operations), symlinks=True)
        if install(home, operations) == 0:
            break
        outcomes.append([old, new].index(installed(home)))
        if operations % 5 == 0:  # what was left behind does not stop the next deploy
            assert (install(home, 0), installed(home)) == (0, new)
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}
