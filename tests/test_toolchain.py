"""The compilers and their cache, on a computer where things have gone wrong."""

import ctypes
import os

import pytest
from commands import refusal
from device_models import plain_model

import hdcast
from hdcast.compile import cache, toolchain
from hdcast.errors import HdcastError
from hdcast.run import library

SOURCE = "EXPORT int answer(void) { return 42; }"
DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "one bit": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("XDG_CACHE_HOME", "ZIG_GLOBAL_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again(home, damage):
    assert library.load(SOURCE).answer() == 42
    (entry,) = files_in(home)  # and so nothing of zig's own
    sound = entry.read_bytes()
    entry.write_bytes(DAMAGE[damage](sound))
    assert library.load(SOURCE).answer() == 42
    assert entry.read_bytes() == sound


def test_an_entry_serves_only_its_own_recipe(home):
    cache.cached("first", lambda: b"one")
    (first,) = files_in(home)
    cache.cached("second", lambda: b"two")
    (second,) = set(files_in(home)) - {first}
    second.write_bytes(first.read_bytes())
    assert cache.cached("first", lambda: b"built again") == b"one"
    assert cache.cached("second", lambda: b"built again") == b"built again"


def test_the_oldest_entries_make_room(home, monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES", 4)
    for number in range(4):
        cache.cached(str(number), lambda: b"old")
    for entry in files_in(home):
        os.utime(entry, (0, 0))
    cache.cached("newest", lambda: b"new")
    assert len(files_in(home)) == 3
    assert cache.cached("newest", lambda: b"built again") == b"new"


def test_a_home_that_cannot_be_written_stops_nothing(home):
    home.write_text("a file, below which not even root can write")
    assert library.load(SOURCE).answer() == 42


def test_a_temporary_folder_where_nothing_may_run_is_named(monkeypatch):
    def refuse(path):
        raise OSError(f"{path}: failed to map segment from shared object")

    monkeypatch.setattr(ctypes, "CDLL", refuse)
    with pytest.raises(HdcastError, match="set TMPDIR"):
        library.load(SOURCE)


@pytest.mark.parametrize("version", ["6.2", "6.4", "7.0", "5"])
def test_an_mpy_cross_of_another_version_is_refused(tmp_path, monkeypatch, version):
    hdcast.save(plain_model(), tmp_path / "model.hdc")
    program = tmp_path / "mpy-cross"
    program.write_text(f"#!/bin/sh\necho 'MicroPython v9; mpy-cross emitting mpy v{version}'\n")
    program.chmod(0o755)
    monkeypatch.setattr(toolchain, "_program", lambda *_: program)
    toolchain.compile_mpy.cache_clear()
    toolchain._mpy_cross.cache_clear()
    message = refusal("export", tmp_path / "model.hdc", "-o", tmp_path / "out")
    assert f"version {version}, and hdcast needs 6.3" in message
    assert not (tmp_path / "out").exists()
