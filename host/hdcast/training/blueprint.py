"""Putting a core into the frame that every model shares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdcast.model import Input, Model, Scale
from hdcast.model.codes import code_table, numeric_codes
from hdcast.model.rhythm import Rhythm
from hdcast.training.outlooks import Outlook
from hdcast_codegen.program import Program, Words
from hdcast_firmware.kernel import frame
from hdcast_firmware.kernel.scaling import zoom_wait
from hdcast_firmware.kernel.tracking import SAVING_BITS

DAY_MS = 86_400_000
COLD_WAIT = 4
NO_HOME = 99  # a zoom that the kernel never has


class Signal(NamedTuple):
    """See `frame.Signal`."""

    source: int
    lag: int = 0
    minus_lag: int = frame.NO_LAG

    @property
    def depth(self) -> int:
        return max(self.lag, self.minus_lag)


class Guard(NamedTuple):
    """How far, in inner units, a reading may miss the forecast. None lets everything pass."""

    above: float | None = None
    below: float | None = None
    patience: int = 0  # readings replaced before a change is believed
    patience_below: int | None = None  # if it differs
    patience_recurring: int = 3  # for a reading that equals the last glitch
    # What the kernel had learned by the end of the log
    rolling_gain: int = 0  # below 0, a replaced reading is the last one and not the forecast
    verdicts: tuple[int, ...] = (0, 0, 0)
    glitch: int = frame.MISSING
    # By series, or one for all
    bounds: tuple[tuple[int, int], ...] = ((frame.LOWEST, frame.LIMIT),)  # outer
    usual_moves: tuple[int, ...] = (1 << 13,)

    @property
    def patiences(self) -> tuple[int, int, int]:
        below = self.patience if self.patience_below is None else self.patience_below
        return self.patience, below, self.patience_recurring if self.patience else 0


class Errors(NamedTuple):
    """The sizes of a model's errors on data that it has not seen, in inner units, by horizon."""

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
        "guard": _bounded([*gates, *guard.patiences], 1 << 16),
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
    zooms: tuple[int, ...] = (0,)  # by series, or one for all: the bits by which inner is finer
    is_cold: bool = False  # no log has shown the size of its moves
    forecasts: bool = True
    horizon: int = 1
    period_ms: int | None = None
    pace_ms: int | None = None  # between readings, if that is less than the period
    most_repeats: int = 8
    averages: bool = False
    longest_gap: int = 16
    coverage: float = 0.9
    rhythm: Rhythm = Rhythm()  # noqa: RUF009 (immutable)
    outlook: Outlook = Outlook()  # noqa: RUF009
    preset: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def ticks_per_second(self) -> int:
        if self.period_ms is None:
            return 0
        return 1 if self.period_ms % 1000 == 0 or self.period_ms > 60_000 else 1000

    @property
    def near(self) -> int:
        """The first steps of the horizon, which the core forecasts and learns one by one."""
        return 1 if self.outlook.steps else self.horizon

    @property
    def steps(self) -> tuple[int, ...]:
        """Those that the core has weights for."""
        return self.outlook.steps if self.outlook.has_hints else tuple(range(1, self.near + 1))

    @property
    def deviation(self) -> int:
        """The source that holds each reading less the profile's."""
        return len(self.inputs) + 1

    def ticks(self, milliseconds: int | None) -> int:
        return round((milliseconds or 0) * self.ticks_per_second / 1000)

    def rings(self, signals: Iterable[Signal]) -> list[dict[str, int]]:
        lengths = [max(self.near * self.forecasts, self.outlook.reach)] + [0] * (
            len(self.inputs) + bool(self.rhythm.cycle)
        )
        for signal in signals:
            if signal.source >= 0:
                lengths[signal.source] = max(lengths[signal.source], signal.depth + 1)
        sizes = [ring_size(length) for length in lengths]
        return [{"start": sum(sizes[:index]), "size": size} for index, size in enumerate(sizes)]

    def _series_tables(self, guard: Guard, codes: list[float]) -> dict[str, Words]:
        count = len(self.scales)
        columns = [*self.scales, *(None if i.categories else i.scale for i in self.inputs)]
        return {
            "codes": code_table(codes, columns),
            "home_zoom": np.resize(np.array(NO_HOME if self.is_cold else self.zooms, "i4"), count),
            "usual_move": np.resize(np.array(guard.usual_moves, "i4"), count),
            "trained_bounds": np.resize(np.array(guard.bounds, "i4"), 2 * count),
        }

    def _start_series(self, program: Program, state: Words, guard: Guard) -> None:
        zooms, (floors, ceilings) = np.array(self.zooms), np.transpose(guard.bounds)
        for name, values in (
            ("zoom_in", np.maximum(zooms, 0)),
            ("zoom_out", np.maximum(-zooms, 0)),
            ("floor", floors),
            ("ceiling", ceilings),
            ("glitch", guard.glitch),
            ("verdicts", np.tile(guard.verdicts, len(self.scales))),
        ):
            program.view(state, name)[:] = values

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
    ) -> Model:
        """A model that has seen no reading. `signals` are those that the core reads, and
        `longest_ring` is the longest of its own rings."""
        rings = self.rings(signals)
        sources = {signal.source for signal in signals}
        pending = ring_size(self.near)
        pace, wait = self.pace_ms or self.period_ms, zoom_wait(self.period_ms)
        codes = numeric_codes(self.reading.get("missing", ()))
        shared = {
            "forecasts": self.forecasts,
            "horizon": self.horizon,
            "near": self.near,
            "input_count": len(self.inputs),
            "series_count": len(self.scales),
            "rings": rings,
            "pending": pending,
            "head_mask": max(pending, longest_ring, *(ring["size"] for ring in rings)) - 1,
            "warm_up": warm_up,
            "longest_gap": self.longest_gap,
            "ticks_per_second": self.ticks_per_second,
            "period": self.ticks(self.period_ms),
            "pace": max(self.ticks(pace), int(bool(pace))),
            "earliness": self.ticks((pace or 0) // 2),
            "most_repeats": self.most_repeats,
            "averages": self.averages,
            "code_count": len(codes),
            "least_wait": COLD_WAIT if self.is_cold else wait,
            "most_wait": wait,
            # With no log, the slots are learned at whatever phase the counting starts.
            "uses_calendar": (self.rhythm.follows_clock and not self.is_cold)
            or bool(sources & {frame.TIME_OF_DAY, frame.WEEKDAY}),
            "falls_back": falls_back and self.forecasts,
            "miss_rate": round((1 - self.coverage) * 1024),
        }
        # One surprise spoils h forecasts made h steps ahead, and must not decide alone.
        squares = errors.square * np.arange(1, self.near + 1)
        margins = _bounded(squares * 32 / (1 << SAVING_BITS) + 64, frame.SCORE_MAX >> 1)
        own_tables = guard_tables(guard, errors) | {"usual_margin": margins}
        own_tables |= self._series_tables(guard, codes)
        outlook, outlook_tables = self.outlook.parts(self.rhythm, len(self.scales))
        shared |= self.rhythm._asdict() | outlook
        own_tables |= self.rhythm.tables(self.horizon) | outlook_tables
        program = Program(core, {**shared, **constants}, {**own_tables, **tables})
        state = program.initial_state()
        self.outlook.begin(program, state, self.rhythm, errors.interval[0] / 2, not self.is_cold)
        for lane, values in (
            ("spread", _bounded(errors.mean * (1 << frame.SPREAD_BITS), frame.SPREAD_MAX)),
            ("width", _bounded(errors.interval * (1 << frame.WIDTH_BITS), frame.WIDTH_MAX)),
            ("trust", margins // 2),
        ):
            program.view(state, "tracks", lane)[:] = np.tile(values, len(self.scales))
        program.view(state, "rolling_gain")[:] = guard.rolling_gain
        if self.forecasts:
            self._start_series(program, state, guard)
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
