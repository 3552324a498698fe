"""What a caller asks of a log, and what reading it gives."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Request:
    """Which columns to read and how. `Request(**json)` restores a stored one."""

    target: tuple[str, ...] = ()
    """Names, numbers from 1 or glob patterns. Several columns are several series (wide form)."""
    inputs: tuple[str, ...] | None = None
    """None takes every other usable column."""
    time: str | None = None
    """None finds the column, and "none" reads the rows as evenly spaced."""
    timed: bool = True
    """False, for regression, looks for no time or series column and keeps the file's order."""
    series: str | None = None
    """The column that says which series a row belongs to. None finds it; "none" uses none."""
    missing: tuple[str, ...] = ()
    """Further spellings of a missing value, such as "-999"."""
    day_first: bool | None = None
    decimal: str | None = None
    timezone: str | None = None
    target_optional: bool = False
    time_unit: str | None = None
    """What a time column of small numbers counts: a key of `clock.UNIT_MS`, or "hhmm"."""
    text: tuple[str, ...] | None = None
    """The inputs that hold categories. Reading fills it in, which marks the request resolved."""

    def __post_init__(self) -> None:
        for name in ("target", "inputs", "missing", "text"):
            value = getattr(self, name)
            if value is not None:
                values = [value] if isinstance(value, str | int | float) else value
                object.__setattr__(self, name, tuple(str(item) for item in values))

    @property
    def resolved(self) -> bool:
        """Whether this came from reading an earlier file, so that its names are exact."""
        return self.text is not None


@dataclass(frozen=True, eq=False)
class Log:
    """Readings in time order, one entry for each data row and series."""

    target: NDArray[np.float64]
    """NaN is missing."""
    inputs: dict[str, NDArray[Any]]
    """float64 with NaN for missing, or objects: str, with None for missing."""
    time: NDArray[np.int64] | None
    """Local wall-clock milliseconds since 1970. It steps back when daylight saving ends."""
    series: NDArray[np.int32]
    """Indexes into `series_names`; zeros for a single series."""
    series_names: tuple[str, ...]
    row: NDArray[np.int64]
    """The data row, from 0, that each entry came from."""
    target_name: str
    has_target: bool = True
    wide: bool = False
    period_ms: int | None = None
    request: Request = field(default_factory=Request)
    """The request with what was found filled in, to read later files alike."""
    audit: list[str] = field(default_factory=list)
    rows: range = range(0)
    """The data rows that were read. Events and rows without a time or series have no entry."""

    def __len__(self) -> int:
        return len(self.target)

    def take(self, selection: NDArray[Any] | slice) -> "Log":
        """The entries that a mask, an index array or a slice selects."""
        return replace(
            self,
            target=self.target[selection],
            inputs={name: values[selection] for name, values in self.inputs.items()},
            time=None if self.time is None else self.time[selection],
            series=self.series[selection],
            row=self.row[selection],
        )
