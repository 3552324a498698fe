"""The two compilers, both of which pip installs: zig for C, and mpy-cross for MicroPython."""

import hashlib
import importlib.util
import os
import platform
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from hdcast.errors import HdcastError
from hdcast.files import write_atomically

CACHED_BUILDS = 500


def _program(package: str, name: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise HdcastError(f"the package {package} is missing; install hdcast again with pip")
    return Path(spec.origin).with_name(name + (".exe" if os.name == "nt" else ""))


def _build(command: Sequence[str | Path], source: str, source_name: str) -> bytes:
    try:
        with tempfile.TemporaryDirectory(prefix="hdcast-") as folder:
            Path(folder, source_name).write_text(source, encoding="utf-8")
            # Zig would keep every object that it builds, in a cache that nothing trims.
            environment = {**os.environ, "ZIG_LOCAL_CACHE_DIR": folder}
            done = subprocess.run(
                [*command, "-o", "built", source_name],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            if done.returncode:
                lines = [line for line in done.stderr.splitlines() if "rror" in line]
                cause = "; ".join(lines[:3]) or " ".join(done.stderr.split())[-300:]
                raise HdcastError(f"{Path(command[0]).name} could not build the kernel: {cause}")
            return Path(folder, "built").read_bytes()
    except OSError as error:
        raise HdcastError(f"cannot compile: {error}; check the temporary folder") from error


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hdcast")


def compile_c(source: str, flags: Sequence[str]) -> bytes:
    """What `zig cc` makes of one C file. Results are kept in the user's cache folder."""
    zig = _program("ziglang", "zig")
    recipe = repr((source, list(flags), platform.machine(), zig.stat().st_size))
    cached = _cache_folder() / hashlib.sha256(recipe.encode()).hexdigest()
    with suppress(OSError):
        return cached.read_bytes()
    built = _build([zig, "cc", *flags], source, "kernel.c")
    with suppress(HdcastError, OSError):  # a cache that can't be written costs only time
        cached.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(cached, built)
        builds = list(os.scandir(cached.parent))
        if len(builds) > CACHED_BUILDS:
            for old in sorted(builds, key=lambda build: build.stat().st_mtime)[: len(builds) // 2]:
                os.unlink(old)
    return built


@lru_cache(maxsize=32)
def compile_mpy(source: str, name: str, arch: str) -> bytes:
    """A module compiled for MicroPython 1.23 and later."""
    command: list[str | Path] = [_program("mpy_cross", "mpy-cross"), f"-march={arch}"]
    return _build([*command, "-X", "heapsize=256M"], source, f"{name}.py")
