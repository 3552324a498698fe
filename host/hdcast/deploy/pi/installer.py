"""Sent to a Pi and run there, on the standard library of Python 3.9.

In the model's folder, `current` links to one of `releases/`, whose `state` links to one of
`states/`. Replacing `current` therefore switches code and learning in one step.
"""

from __future__ import annotations

import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

REPLY_MARK = "hdcast-reply:"
_SECONDS_TO_SETTLE = 1.0  # a server that cannot start has exited by then
_SPARE_BYTES = 1 << 16

_PROOF = """\
import array, importlib, sys, zlib
import hdcast_firmware.linux
module = importlib.import_module(sys.argv[1])
model, rows, crc = module.Model(), array.array("i", sys.stdin.buffer.read()), 0
frame = module.INPUTS_AT + len(module.INPUTS)
for at in range(0, len(rows), frame + 1):
    for word in range(frame):
        model.words[word] = rows[at + word]
    model.step_fixed(rows[at + frame])
    crc = zlib.crc32(model.words[module.OUTPUTS_AT :][: module.OUTPUT_WORDS], crc)
print(zlib.crc32(model.words, crc))
"""


class Refused(Exception):
    pass


def answer(request: dict[str, Any]) -> None:
    try:
        site = Site(request)
        reply = site.install() if request["action"] == "install" else site.fetch()
    except Refused as error:
        reply = {"refused": str(error)}
    except OSError as error:
        reply = {"refused": f"{error}; check the free space and the permissions there"}
    print(REPLY_MARK + json.dumps(reply))


class Site:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.folder = Path.home() / request["folder"]
        self.current = self.folder / "current"
        self.unit = Path.home() / ".config/systemd/user" / request["unit_name"]

    def install(self) -> dict[str, Any]:
        request = self.request
        if request["unit"]:
            self._check_service()
        for part in ("releases", "states"):
            (self.folder / part).mkdir(parents=True, exist_ok=True)
        self._lock()
        old = self.current.resolve() if self.current.exists() else None
        release = Path(tempfile.mkdtemp(prefix="", dir=self.folder / "releases")).resolve()
        try:
            self._stage(release, old)
            self._prove(release)
        except BaseException:
            shutil.rmtree(release)
            raise
        _link(self.current, release)
        lingers = self._start_service(old) if request["unit"] else False
        state = (release / "state").resolve()
        _remove_others(self.folder / "releases", release, old)
        if request["forget"]:
            _remove_others(self.folder / "states", state)
        learned = {path.stem for path in state.iterdir() if path.suffix in (".state", ".previous")}
        return {"learned": sorted(learned), "lingers": lingers}

    def fetch(self) -> dict[str, Any]:
        if not self.current.exists():
            raise Refused(f"no model called {self.request['name']} is deployed; check --name")
        self._lock()
        if self.unit.exists():
            self._restart_to_save()
        stem = (self.current / "state-name").read_text()
        states = [self.current / "state" / (stem + end) for end in (".state", ".previous")]
        return {
            "model": _encoded(self.current / self.request["model_file"]),
            "states": [_encoded(path) for path in states if path.exists()],
        }

    def _restart_to_save(self) -> None:
        model_bytes = (self.current / self.request["model_file"]).stat().st_size  # a state and more
        if shutil.disk_usage(self.folder).free < model_bytes + _SPARE_BYTES:
            raise Refused("the disk is too full to save what has been learned; free some of it")
        _systemctl("try-restart", self.unit.name)

    def _lock(self) -> None:
        import fcntl  # the host, which may be Windows, imports this module too

        try:
            lock = os.open(self.folder / "lock", os.O_CREAT | os.O_WRONLY, 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused("another deploy is under way; try again when it has ended") from None

    def _check_service(self) -> None:
        port, mark = self.request["serial_port"], self.request["unit"].splitlines()[0]
        if self.unit.exists() and not self.unit.read_bytes().startswith(mark.encode()):
            raise Refused(f"{self.unit} is not hdcast's; set another --name, or --no-service")
        if self.unit.exists() and self.request["folder"] not in self.unit.read_text():
            raise Refused(
                f"{self.unit} serves a folder that was copied by hand; remove it, "
                "or set another --name"
            )
        if not os.access(port, os.R_OK | os.W_OK):
            raise Refused(
                f"cannot open {port}; enable it with raspi-config and join the group dialout, "
                "or set --serial-port or --no-service"
            )
        _systemctl("daemon-reload")

    def _stage(self, release: Path, old: Path | None) -> None:
        for path, content in self.request["files"].items():
            _write(release / path, base64.b64decode(content))
        _write(release / "state-name", self.request["stem"].encode())
        state = self.folder / "states" / "first"
        if self.request["forget"]:
            state = state.with_name(release.name)
        elif old:
            state = (old / "state").resolve()
        state.mkdir(exist_ok=True)
        _sync(state.parent)
        _link(release / "state", state)
        _sync(release.parent)

    def _prove(self, release: Path) -> None:
        done = subprocess.run(
            [sys.executable, "-c", _PROOF, self.request["name"]],
            input=base64.b64decode(self.request["rows"]),
            cwd=release,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            raise Refused(
                f"the model does not run ({_last_line(done.stderr)}), so nothing was changed; "
                "it needs Linux on ARM and Python 3.9 or later"
            )
        if int(done.stdout) != self.request["crc"]:
            raise Refused(
                "the model's forecasts differ from the simulator's, so nothing was changed; "
                "please report this as a bug"
            )

    def _start_service(self, old: Path | None) -> bool:
        """Whether the service will also run with nobody logged in."""
        old_unit = self.unit.read_bytes() if self.unit.exists() else None
        try:
            self._restart_as(self.request["unit"].encode())
            time.sleep(_SECONDS_TO_SETTLE)
            _systemctl("is-active", self.unit.name)
        except Refused:
            if old:
                _link(self.current, old)
            if old_unit:
                self._restart_as(old_unit)
            else:
                _systemctl("disable", "--now", self.unit.name)
            raise Refused(
                "the service did not start, so what ran before is back; "
                f"see `journalctl --user-unit {self.unit.name}`"
            ) from None
        linger = ["loginctl", "--no-ask-password", "enable-linger"]
        return subprocess.run(linger, capture_output=True, check=False).returncode == 0

    def _restart_as(self, unit: bytes) -> None:
        _write(self.unit, unit)
        _systemctl("daemon-reload")
        _systemctl("enable", self.unit.name)
        _systemctl("restart", self.unit.name)


def _systemctl(*arguments: str) -> None:
    remedy = "check the user's systemd, or set --no-service"
    try:
        done = subprocess.run(["systemctl", "--user", *arguments], capture_output=True, check=False)
    except FileNotFoundError:
        raise Refused(f"there is no systemctl; {remedy}") from None
    if done.returncode:
        raise Refused(f"systemctl {arguments[0]} failed ({_last_line(done.stderr)}); {remedy}")


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(content)
    _sync(partial)
    os.replace(partial, path)
    _sync(path.parent)


def _link(path: Path, target: Path) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.unlink(missing_ok=True)
    partial.symlink_to(os.path.relpath(target.resolve(), path.parent.resolve()))
    os.replace(partial, path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove_others(folder: Path, *kept: Path | None) -> None:
    for path in folder.iterdir():
        if path.resolve() not in kept:
            shutil.rmtree(path, ignore_errors=True)


def _encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def _last_line(output: bytes) -> str:
    return (output.decode(errors="replace").strip().splitlines() or ["no message"])[-1]
