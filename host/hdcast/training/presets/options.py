"""The settings of the two presets, and their limits."""

import dataclasses
import numbers
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from hdcast.errors import HdcastError
from hdcast_firmware.kernel.clusters import SEARCHES

MAX_DIMENSIONS = 16_384
MAX_COMPACT_DIMENSIONS = 1024  # training holds a matrix of this size for each model
REGHD_DIMENSIONS = 512  # with which the published form fits a Pico


def _within(default: float | None, low: float, high: float) -> Any:
    return field(default=default, metadata={"limits": (low, high)})


def _one_of(*choices: str) -> Any:
    return field(default=choices[0], metadata={"choices": choices})


def _checked(option: dataclasses.Field[Any], value: Any) -> str | float:
    """The value as a plain Python one, since a model file cannot hold NumPy's scalars."""
    if choices := option.metadata.get("choices"):
        if isinstance(value, str) and value in choices:
            return str(value)
        wanted = " or ".join(choices)
    else:
        low, high = option.metadata["limits"]
        whole = option.type is int
        is_number = isinstance(value, numbers.Integral if whole else numbers.Real)
        if is_number and not isinstance(value, bool) and low <= value <= high:
            return int(value) if whole else float(value)
        wanted = f"a {'whole ' if whole else ''}number from {low:g} to {high:g}"
    raise HdcastError(f"the option {option.name} is {value!r}; use {wanted}")


@dataclass(frozen=True)
class _Options:
    def __post_init__(self) -> None:
        for option in dataclasses.fields(self):
            value = getattr(self, option.name)
            if value is not option.default:
                object.__setattr__(self, option.name, _checked(option, value))

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Options by name, as a user gives them."""
        names = [option.name for option in dataclasses.fields(cls)]
        if unknown := sorted(set(values) - set(names)):
            raise HdcastError(f"this preset has no option {unknown[0]!r}; use {', '.join(names)}")
        return cls(**values)


@dataclass(frozen=True)
class RegHDOptions(_Options):
    """One variant of RegHD. "integer" is the paper's word for full precision."""

    dimensions: int = _within(2000, 1, MAX_DIMENSIONS)
    models: int = _within(8, 1, 64)
    clustering: str = _one_of(*SEARCHES)
    query: str = _one_of("integer", "binary")
    model: str = _one_of("integer", "binary")
    rate: float = _within(0.5, 1e-4, 1)  # the share of an error that one update removes, at most
    bandwidth: float = _within(0.5, 0.01, 4)  # the projections' spread, times √inputs
    temperature: float = _within(0.1, 0.01, 10)
    passes: int = _within(60, 1, 10_000)
    tolerance: float = _within(0.01, 0, 1)  # a pass that gains a smaller share has settled


@dataclass(frozen=True)
class KalmanHDOptions(_Options):
    """One variant of KalmanHD."""

    dimensions: int = _within(500, 1, MAX_DIMENSIONS)
    form: str = _one_of("stable", "binary", "float")
    encoder: str = _one_of("sinusoids", "projection")  # the authors' program's, or their slides'
    rate: float | None = _within(None, 1e-6, 1)  # η; None chooses it on held-back rows
    memory: float = _within(0.03, 0, 1)  # the weight of the past in the moving variance


@dataclass(frozen=True)
class CompactRegHDOptions(_Options):
    dimensions: int = _within(256, 1, MAX_COMPACT_DIMENSIONS)
    models: int = _within(4, 1, 16)
    rate: float = _within(0.05, 1e-4, 1)
    bandwidth: float | None = _within(None, 0.01, 4)  # None chooses it on held-back rows
    temperature: float = _within(0.1, 0.01, 10)


@dataclass(frozen=True)
class CompactKalmanHDOptions(_Options):
    dimensions: int = _within(512, 1, MAX_COMPACT_DIMENSIONS)
    rate: float = _within(0.05, 1e-6, 1)  # the share of an error removed, at the usual noise
    memory: float = _within(0.03, 0, 1)


Options = RegHDOptions | KalmanHDOptions | CompactRegHDOptions | CompactKalmanHDOptions
_FORMS = {"reghd": ("compact", "published"), "kalmanhd": ("compact", "stable", "binary", "float")}


def preset_options(preset: str, given: Mapping[str, Any]) -> Options:
    """The compact form's, unless `given` names another form or needs what only that has."""
    compact = CompactRegHDOptions if preset == "reghd" else CompactKalmanHDOptions
    rest = dict(given)
    form = rest.pop("form", None)
    if form is not None and form not in _FORMS[preset]:
        raise HdcastError(f"the option form is {form!r}; use {' or '.join(_FORMS[preset])}")
    if form == "compact":
        return compact.of(rest)
    if form is None:
        with suppress(HdcastError):  # a published form takes the same options, and more
            return compact.of(rest)
    if preset == "reghd":
        return RegHDOptions.of({"dimensions": REGHD_DIMENSIONS, **rest})
    if form == "float":
        raise HdcastError(
            "KalmanHD's float form has no integer kernel; use form=stable, "
            "or hdcast.estimators.KalmanHDRegressor on the host"
        )
    return KalmanHDOptions.of(given)
