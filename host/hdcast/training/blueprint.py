"""Putting a core into the frame that every model shares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdcast.model import Input, Model, Scale
from hdcast_codegen.program import Program
from hdcast_firmware.kernel import frame
from hdcast_firmware.kernel.tracking import STAKE_BITS

DAY_MS = 86_400_000


class Signal(NamedTuple):
    """See `frame.Signal`."""

    source: int
    lag: int = 0
    minus_lag: int = frame.NO_LAG

    @property
    def depth(self) -> int:
        return max(self.lag, self.minus_lag)


class Guard(NamedTuple):
    """How far, in fixed units, a reading may miss the forecast. None lets everything pass."""

    above: float | None = None
    below: float | None = None
    patience: int = 0  # readings replaced before a change is believed
    bridging: int = 0  # below 0, a replaced reading is the last one and not the forecast


class Errors(NamedTuple):
    """The sizes of a model's errors on data that it has not seen, in fixed units, by horizon."""

    mean: NDArray[np.float64]
    square: NDArray[np.float64]
    interval: NDArray[np.float64]

    @classmethod
    def of(cls, errors: NDArray[Any], coverage: float) -> "Errors":
        """`errors` has a row for each example and a column for each horizon."""
        sizes = np.abs(errors.astype(float))
        return cls(sizes.mean(0), (sizes**2).mean(0), np.quantile(sizes, coverage, axis=0))

    @classmethod
    def guessed(cls, size: float, horizon: int) -> "Errors":
        sizes = np.full(horizon, size)
        return cls(sizes, sizes**2, 2 * sizes)


def ring_size(length: int) -> int:
    return 1 << (length - 1).bit_length() if length else 0


def guard_tables(guard: Guard, errors: Errors) -> dict[str, NDArray[np.int32]]:
    spread = np.maximum(errors.mean, 1)
    widest = max(guard.above or 0, guard.below or 0)
    spread[0] = max(spread[0], widest * 4 / (frame.OPEN_GATE - 1))
    gates = [frame.OPEN_GATE if gate is None else gate * 4 / spread[0] for gate in guard[:2]]
    return {
        "guard": _bounded([*gates, guard.patience], 1 << 16),
        "usual_spread": _bounded(spread * (1 << frame.SPREAD_BITS), frame.SPREAD_MAX),
    }


def _bounded(values: Any, most: int) -> NDArray[np.int32]:
    return np.clip(np.rint(values), 0, most).astype(np.int32)


@dataclass(frozen=True)
class Blueprint:
    """All of a model that its core does not decide."""

    target: str = ""
    inputs: tuple[Input, ...] = ()
    series: tuple[str, ...] = ()
    scales: tuple[Scale, ...] = (Scale(0.0, 0),)
    forecasts: bool = True
    horizon: int = 1
    period_ms: int | None = None
    earliness_ms: int = 0
    longest_gap: int = 16
    coverage: float = 0.9
    preset: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def ticks_per_second(self) -> int:
        if self.period_ms is None:
            return 0
        return 1 if self.period_ms % 1000 == 0 or self.period_ms > 60_000 else 1000

    @property
    def deviation(self) -> int:
        """The source that holds each reading less the profile's."""
        return len(self.inputs) + 1

    def ticks(self, milliseconds: int | None) -> int:
        return round((milliseconds or 0) * self.ticks_per_second / 1000)

    def rings(self, signals: Iterable[Signal], has_profile: bool) -> list[dict[str, int]]:
        lengths = [self.horizon * self.forecasts] + [0] * (len(self.inputs) + has_profile)
        for signal in signals:
            if signal.source >= 0:
                lengths[signal.source] = max(lengths[signal.source], signal.depth + 1)
        sizes = [ring_size(length) for length in lengths]
        return [{"start": sum(sizes[:index]), "size": size} for index, size in enumerate(sizes)]

    def model(
        self,
        core: str,
        constants: Mapping[str, Any],
        tables: Mapping[str, NDArray[Any]],
        signals: Sequence[Signal],
        errors: Errors,
        guard: Guard = Guard(),  # noqa: B008 (immutable)
        falls_back: bool = True,
        warm_up: int = 0,
        longest_ring: int = 1,
        has_profile: bool = False,
    ) -> Model:
        """A model that has seen no reading. `signals` are those that the core reads, and
        `longest_ring` is the longest of its own rings."""
        rings = self.rings(signals, has_profile)
        sources = {signal.source for signal in signals}
        pending = ring_size(self.horizon)
        shared = {
            "forecasts": self.forecasts,
            "horizon": self.horizon,
            "near": self.horizon,
            "input_count": len(self.inputs),
            "series_count": len(self.scales),
            "rings": rings,
            "pending": pending,
            "head_mask": max(pending, longest_ring, *(ring["size"] for ring in rings)) - 1,
            "warm_up": warm_up,
            "longest_gap": self.longest_gap,
            "ticks_per_second": self.ticks_per_second,
            "period": self.ticks(self.period_ms),
            "earliness": self.ticks(self.earliness_ms),
            "uses_calendar": has_profile or bool(sources & {frame.TIME_OF_DAY, frame.WEEKDAY}),
            "falls_back": falls_back and self.forecasts,
            "miss_rate": round((1 - self.coverage) * 1024),
        }
        # One surprise spoils h forecasts made h steps ahead, and must not settle a contest alone.
        squares = errors.square * np.arange(1, self.horizon + 1)
        stakes = _bounded(squares * 32 / (1 << STAKE_BITS) + 64, frame.SCORE_MAX >> 1)
        own_tables = guard_tables(guard, errors) | {"usual_stake": stakes}
        program = Program(core, {**shared, **constants}, {**own_tables, **tables})
        state = program.initial_state()
        for lane, values in (
            ("spread", _bounded(errors.mean * (1 << frame.SPREAD_BITS), frame.SPREAD_MAX)),
            ("width", _bounded(errors.interval * (1 << frame.WIDTH_BITS), frame.WIDTH_MAX)),
            ("trust", stakes // 2),
        ):
            program.view(state, "tracks", lane)[:] = np.tile(values, len(self.scales))
        program.view(state, "bridging")[:] = guard.bridging
        return Model(
            program=program,
            state=state,
            target=self.target,
            inputs=self.inputs,
            series=self.series,
            scales=self.scales,
            preset=self.preset,
            period_ms=self.period_ms,
            reading=self.reading,
            notes=self.notes,
        )
