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
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

REPLY_MARK = "hdcast-reply:"
QUESTION_MARK = "hdcast-question:"
_ENDINGS = (".state", ".previous")
_SECONDS_TO_SETTLE = 1.0  # a server that cannot start has exited by then
_SPARE_BYTES = 1 << 16

# Follows the source of the board's installer, which has `run_rows`.
_REHEARSAL = """
from hdcast_firmware.linux import device_path
print(run_rows(__import__(sys.argv[1]), sys.stdin.buffer), device_path(sys.argv[2]))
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
            port = self._rehearse(release)
            if request["unit"] and not os.access(port, os.R_OK | os.W_OK):
                raise Refused(
                    f"cannot open {port}; enable it with raspi-config and join the group dialout, "
                    "or set --serial-port or --no-service"
                )
        except BaseException:
            shutil.rmtree(release)
            raise
        state = (release / "state").resolve()
        with self._learning_carried(old, state):
            _link(self.current, release)
            lingers = self._start_service(old) if request["unit"] else False
        _remove_others(self.folder / "releases", release, old)
        if request["forget"]:
            _remove_others(self.folder / "states", state)
        learned = {path.stem for path in state.iterdir() if path.suffix in _ENDINGS}
        return {"learned": sorted(learned), "lingers": lingers, "port": port}

    def fetch(self) -> dict[str, Any]:
        if not self.current.exists():
            raise Refused(f"no model called {self.request['name']} is deployed; check --name")
        self._lock()
        if self.unit.exists():
            self._save_by("try-restart")
        stem = (self.current / "state-name").read_text()
        return {
            "model": _encoded(self.current / self.request["model_file"]),
            "states": list(_states(self.current / "state", [stem]).values()),
        }

    @contextmanager
    def _learning_carried(self, old: Path | None, state: Path) -> Iterator[None]:
        """Have the host migrate what an earlier release learned, while its service waits."""
        earlier = [] if self.request["forget"] else self.request["earlier_stems"]
        is_earlier = old is not None and (old / "state-name").read_text() in earlier
        pauses = is_earlier and self.unit.exists() and _is_active(self.unit.name)
        try:
            if pauses:
                self._save_by("stop")
            if _states(state, earlier):
                states = _states(state, [*earlier, self.request["stem"]])
                print(QUESTION_MARK + json.dumps(states), flush=True)
                if carried := json.loads(sys.stdin.readline()):
                    path = state / (self.request["stem"] + ".state")
                    if path.exists():
                        _write(path.with_suffix(".state.bak"), path.read_bytes())
                    _write(path, base64.b64decode(carried))
            yield
        finally:
            if pauses:
                _systemctl("start", self.unit.name)

    def _save_by(self, command: str) -> None:
        model_bytes = (self.current / self.request["model_file"]).stat().st_size  # a state and more
        if shutil.disk_usage(self.folder).free < model_bytes + _SPARE_BYTES:
            raise Refused("the disk is too full to save what has been learned; free some of it")
        _systemctl(command, self.unit.name)

    def _lock(self) -> None:
        import fcntl  # the host, which may be Windows, imports this module too

        try:
            lock = os.open(self.folder / "lock", os.O_CREAT | os.O_WRONLY, 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused("another deploy is under way; try again when it has ended") from None

    def _check_service(self) -> None:
        mark = self.request["unit"].splitlines()[0]
        if self.unit.exists() and not self.unit.read_bytes().startswith(mark.encode()):
            raise Refused(f"{self.unit} is not hdcast's; set another --name, or --no-service")
        if self.unit.exists() and self.request["folder"] not in self.unit.read_text():
            raise Refused(
                f"{self.unit} serves a folder that was copied by hand; remove it, "
                "or set another --name"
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

    def _rehearse(self, release: Path) -> str:
        """Returns the path of the serial device."""
        program = self.request["board_installer"] + _REHEARSAL
        done = subprocess.run(
            [
                sys.executable,
                "-c",
                program,
                self.request["name"],
                self.request["serial_port"] or "-",
            ],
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
        crc, port = done.stdout.decode().split()
        if int(crc) != self.request["crc"]:
            raise Refused(
                "the model's forecasts differ from the simulator's, so nothing was changed; "
                "please report this as a bug"
            )
        return port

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


def _is_active(unit: str) -> bool:
    try:
        _systemctl("is-active", unit)
    except Refused:
        return False
    return True


def _states(folder: Path, stems: list[str]) -> dict[str, str]:
    paths = [folder / (stem + ending) for stem in stems for ending in _ENDINGS]
    return {path.name: _encoded(path) for path in paths if path.exists()}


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
