"""What was generated from a model before, kept in the cache of builds."""

import hashlib
import importlib.util
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

from hdcast.compile.cache import cached
from hdcast.model import Model

_PACKAGES = ("hdcast", "hdcast_codegen", "hdcast_firmware", "hdcast_boards")
_COMPILERS = ("ziglang", "mpy_cross")


@cache
def _installation() -> str:
    """Changes with any file that decides what is generated."""
    files: list[Path] = []
    for package in _PACKAGES + _COMPILERS:
        if (spec := importlib.util.find_spec(package)) and spec.origin:
            start = Path(spec.origin)
            files += start.parent.rglob("*.*") if package in _PACKAGES else [start]
    stats = {str(file): file.stat() for file in files if file.suffix in (".py", ".in", ".toml")}
    return repr(sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()))


def remembered(what: tuple[object, ...], model: Model, generate: Callable[[], str]) -> str:
    """What `generate` returns, or did for the same `what` and an equal model, state and all."""
    tables = [(name, each.dtype.name, len(each)) for name, each in model.program.tables.items()]
    words = hashlib.sha256(model.program.table_bytes + model.state.tobytes()).hexdigest()
    about = json.dumps([model.behaviour(), model.period_ms, sorted(tables), words], sort_keys=True)
    return cached(repr((what, about, _installation())), lambda: generate().encode()).decode()
