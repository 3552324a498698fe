"""The two compilers, both of which pip installs: zig for C, and mpy-cross for MicroPython."""

import importlib.util
import os
import platform
import re
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

from hdcast.compile.cache import cached
from hdcast.errors import HdcastError

MPY_VERSION = (6, 3)  # of the .mpy files that we write and read; machine code needs both to match
FIRST_MICROPYTHON = "1.23"  # that loads them


def compile_c(source: str, flags: Sequence[str]) -> bytes:
    """What `zig cc` makes of one C file. Results are kept in the user's cache folder."""
    zig = _program("ziglang", "zig")
    # Zig neither trims nor checks its caches, and stops if it cannot write them, so each build
    # gets new ones. Only a C library or runtime, which no kernel links, is too slow for that.
    caches = ["ZIG_LOCAL_CACHE_DIR"]
    if "-nostdlib" in flags or "-c" in flags:
        caches.append("ZIG_GLOBAL_CACHE_DIR")
    recipe = repr((source, list(flags), platform.system(), platform.machine(), zig.stat().st_size))
    return cached(recipe, lambda: _build([zig, "cc", *flags], source, "kernel.c", caches))


@lru_cache(maxsize=32)
def compile_mpy(source: str, name: str, arch: str) -> bytes:
    """A module compiled for MicroPython."""
    return _build([_mpy_cross(), f"-march={arch}", "-X", "heapsize=256M"], source, f"{name}.py")


@cache
def _mpy_cross() -> Path:
    program = _program("mpy_cross", "mpy-cross")
    found = re.search(r"emitting mpy v([\d.]+)", _run([program, "--version"]).stdout)
    wanted = "{}.{}".format(*MPY_VERSION)
    if not found or found[1] != wanted:
        writes = f"version {found[1]}" if found else "an unknown version"
        raise HdcastError(
            f"the installed mpy-cross writes .mpy files of {writes}, and hdcast needs {wanted}; "
            'run `pip install "mpy-cross==1.29.*"`'
        )
    return program


def _program(package: str, name: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise HdcastError(f"the package {package} is missing; install hdcast again with pip")
    return Path(spec.origin).with_name(name + (".exe" if os.name == "nt" else ""))


def _build(
    command: Sequence[str | Path], source: str, source_name: str, caches: Sequence[str] = ()
) -> bytes:
    """`caches` are environment variables to point at the build's own folder."""
    try:
        # On Windows a virus scanner may still hold what was built.
        with tempfile.TemporaryDirectory(prefix="hdcast-", ignore_cleanup_errors=True) as folder:
            Path(folder, source_name).write_bytes(source.encode())
            environment = os.environ | dict.fromkeys(caches, folder)
            done = _run([*command, "-o", "built", source_name], folder, environment)
            if done.returncode:
                lines = [line for line in done.stderr.splitlines() if "rror" in line]
                cause = "; ".join(lines[:3]) or " ".join(done.stderr.split())[-300:]
                cause = cause or f"it exited with status {done.returncode}"
                raise HdcastError(f"{Path(command[0]).stem} could not build the kernel: {cause}")
            return Path(folder, "built").read_bytes()
    except OSError as error:
        raise HdcastError(f"cannot compile: {error}; check the temporary folder") from error


def _run(
    command: Sequence[str | Path],
    folder: str | None = None,
    environment: dict[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise HdcastError(
            f"cannot run {command[0]}: {error.strerror}; install its package again with pip"
        ) from error
