"""What MicroPython has built in, so that the server's source also runs under CPython."""

import inspect
import time
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")


def const(value: int) -> int:
    return value


def _pointer_type(code: str) -> Any:
    return lambda buffer: memoryview(buffer).cast("B").cast(code)  # type: ignore[call-overload]


ptr8: Any = _pointer_type("B")
ptr16: Any = _pointer_type("H")
ptr32: Any = _pointer_type("i")


class micropython:
    @staticmethod
    def viper(function: Callable[..., _T]) -> Callable[..., _T]:
        """Like viper, turn the buffers that are passed for pointers into pointers."""
        types = [
            parameter.annotation for parameter in inspect.signature(function).parameters.values()
        ]
        casts = [kind if kind in (ptr8, ptr16, ptr32) else _unchanged for kind in types]
        return lambda *values: function(*[casts[at](value) for at, value in enumerate(values)])


def _unchanged(value: _T) -> _T:
    return value


def ticks_ms() -> int:
    return time.monotonic_ns() // 1_000_000


def ticks_diff(later: int, earlier: int) -> int:
    return later - earlier
