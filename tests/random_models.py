"""Untrained models of any shape with random tables, and rows and states that try to break them."""

from dataclasses import dataclass

import numpy as np

from hdcast.model import Input, Model, Scale
from hdcast.model.rhythm import Rhythm
from hdcast.training.outlooks import Outlook
from hdcast_codegen.program import Program
from hdcast_firmware.kernel import frame, levels
from hdcast_firmware.kernel.frame import MISSING, NO_LAG, TIME_WRAP
from hdcast_firmware.kernel.language import INT_MAX, INT_MIN

CODE = -999
EXTREMES = np.array(
    [CODE, MISSING, INT_MIN, INT_MAX, MISSING - 1, 0]
    + [sign * (2**bits + near) for sign in (1, -1) for bits in (15, 25, 29) for near in (-2, -1, 0)]
)


@dataclass(frozen=True)
class Shape:
    dimensions: int = 64
    window: int = 4
    horizon: int = 1
    series: int = 1
    inputs: int = 0
    period_ms: int | None = None
    forecasts: bool = True
    falls_back: bool = True
    averages: bool = False
    seed: int = 0
    rhythm: Rhythm = Rhythm()  # noqa: RUF009 (immutable)
    outlook: Outlook = Outlook()  # noqa: RUF009
    apart: bool = False  # each series has its own weights

    @property
    def sets(self):
        return self.series if self.apart else 1


def power_of_two(least):
    return 1 << (least - 1).bit_length()


def rings_of(sizes):
    starts = np.cumsum([0, *sizes]).tolist()
    return [{"start": start, "size": size} for start, size in zip(starts, sizes, strict=False)]


def signal(source, lag=0, minus_lag=NO_LAG):
    return {"source": source, "lag": lag, "minus_lag": minus_lag}


def random_model(shape):
    random = np.random.default_rng(shape.seed)
    rhythm, outlook = shape.rhythm, shape.outlook
    horizon, near = (outlook.steps[-1], 1) if outlook.steps else (shape.horizon, shape.horizon)
    pending = power_of_two(near)
    ticks_per_second = 0 if not shape.period_ms else 1 if shape.period_ms >= 1000 else 1000
    period = (shape.period_ms or 0) * ticks_per_second // 1000
    signals = [signal(source) for source in range(1, shape.inputs + 1)]
    sizes = [0] + [1] * shape.inputs
    if shape.forecasts:
        signals += [signal(0), *(signal(0, lag, 0) for lag in range(1, shape.window))]
        signals += [signal(1, 0, 1)] if shape.inputs else []
        sizes = [power_of_two(max(shape.window, near, outlook.reach))] + [2] * shape.inputs
    if rhythm.cycle:
        signals, sizes = [signal(shape.inputs + 1, 1, 0), *signals], [*sizes, 2]
    calendar = [signal(frame.TIME_OF_DAY), signal(frame.WEEKDAY)] if ticks_per_second else []
    encoder, encoder_tables = random_encoder(
        random, shape, signals[:6] + calendar, ticks_per_second
    )
    terms = [{**each, "low": -4096, "high": 4095, "shift": 3} for each in signals]
    terms.append({**signal(frame.CONSTANT), "low": -512, "high": 511, "shift": 0})
    level_sizes = [channel["size"] for channel in encoder["channels"]]
    outlook_constants, outlook_tables = outlook.parts(rhythm, shape.series)
    far, own = len(outlook.steps[1:]) * outlook.has_hints * shape.sets, near * shape.sets
    constants = {
        "forecasts": shape.forecasts,
        "horizon": horizon,
        "near": near,
        "input_count": shape.inputs,
        "series_count": shape.series,
        "rings": rings_of(sizes),
        "pending": pending,
        "head_mask": max(pending, *sizes, *level_sizes) - 1,
        "warm_up": 2,
        "longest_gap": 5,
        "ticks_per_second": ticks_per_second,
        "period": period,
        "pace": -(-period // 2) if shape.seed % 2 or shape.averages else period,
        "earliness": period // 4,
        "most_repeats": 2,
        "averages": shape.averages and bool(period),
        "code_count": 2,
        "least_wait": 3,
        "most_wait": 12,
        "uses_calendar": bool(calendar),
        "falls_back": shape.falls_back and shape.forecasts,
        "miss_rate": 102,
        "terms": terms,
        "term_bits": 10,
        "term_copies": 2,
        "bit_unit": 7,
        "weight_sets": shape.sets,
        "pooled_bits": (shape.series // shape.sets - 1).bit_length(),
        "follows_rhythm": rhythm.cycle > 1,
        "far_bits": 5,
        "far_unit": 30,
        **rhythm._asdict(),
        **outlook_constants,
        **encoder,
    }
    term_weights = random.integers(-400, 400, (len(terms), own, 2)) // len(terms)
    checks = np.bitwise_xor.reduce(term_weights[:, :, 0]) ^ random.integers(0, 2, own)
    tables = {
        "guard": np.array([24, random.choice([16, frame.OPEN_GATE]), 3, 1, 2], np.int16),
        "usual_spread": random.integers(200, 2000, near, np.int32),
        "usual_margin": random.integers(1000, 100_000, near, np.int32),
        "codes": np.tile(np.int32([CODE - 1, CODE + 1, 7, 7]), shape.series + shape.inputs),
        "home_zoom": random.integers(0, 2, shape.series, np.int32),
        "usual_move": random.choice(np.int32([40, 300, 9000]), shape.series),
        "trained_bounds": np.tile(np.int32([-600, 1500]), shape.series),
        "term_weights": term_weights.astype(np.int16).ravel(),
        "term_checks": checks.astype(np.int16),
        "bit_weights": random.integers(-128, 128, own * 32 * encoder["words"], np.int8),
        "learner": (np.c_[[200_000, 20, 3000]] // np.arange(1, near + 1)).astype("i4").ravel(),
        "rhythm_weights": random.integers(0, 257, own * (rhythm.cycle > 1), np.int32),
        "far_term_weights": random.integers(-99, 99, far * len(terms), np.int16),
        "far_bit_weights": random.integers(-128, 128, far * 32 * encoder["words"], np.int8),
        **encoder_tables,
        **rhythm.tables(horizon),
        **outlook_tables,
    }
    program = Program("levels", constants, tables)
    state = program.initial_state()
    outlook.begin(program, state, rhythm, 100, trusts_core=bool(shape.seed % 2))
    for cells in ("term_cells", "bit_cells"):
        program.view(state, cells, "variance")[:] = tables["learner"][levels.START_VARIANCE]
    for name, bound in (("floor", -600), ("ceiling", 1500)) if shape.forecasts else ():
        program.view(state, name)[:] = bound
    inputs = tuple(Input(f"x{index}", Scale(0.0, 4)) for index in range(shape.inputs))
    names = tuple(f"s{index}" for index in range(shape.series)) if shape.series > 1 else ()
    scales = (Scale(20.0, 6),) * shape.series
    return Model(program, state, "y", inputs, names, scales, period_ms=shape.period_ms)


def random_encoder(random, shape, signals, ticks_per_second):
    words = -(-shape.dimensions // 32)
    used = np.array([2 ** min(32, shape.dimensions - 32 * word) - 1 for word in range(words)], "u4")
    ranges = {frame.TIME_OF_DAY: (0, 86_400 * ticks_per_second), frame.WEEKDAY: (0, 7)}
    signals = signals if words else []
    sizes = [int(random.choice([1, 2, 4])) if shape.forecasts else 1 for _ in signals]
    channels, bindings, thresholds, rows, masks = [], [], [], [], []
    for index, (each, ring) in enumerate(zip(signals, rings_of(sizes), strict=True)):
        depth = int(random.integers(1, 6))
        channels.append({**each, **ring, "depth": depth, "thresholds_at": len(thresholds)})
        thresholds += sorted(
            random.integers(*ranges.get(each["source"], (-900, 900)), 2**depth - 1)
        )
        for lag in sorted({0, ring["size"] - 1}):
            count = words if not bindings else random.integers(1, min(words, 8) + 1)
            mine = sorted(random.choice(words, count, replace=False).tolist())
            rows_at = len(rows) // shape.sets
            bindings.append({"channel": index, "lag": lag, "rows_at": rows_at, "words": mine})
            rows += (len(masks) + len(mine) * random.integers(0, 3, 32 * shape.sets)).tolist()
            bits = random.integers(0, 2**32, (2, 3, len(mine)), np.uint32)
            masks += ((bits[0] | bits[1]) & used[mine]).ravel().tolist()
    return {"channels": channels, "bindings": bindings, "words": words}, {
        "thresholds": np.array([*thresholds, 0], np.int32),
        "rows": np.array(rows, np.uint16),
        "masks": np.array(masks, np.uint32),
    }


def calm_rows(model, random, count):
    """A noisy wave that changes level halfway, on time, in up to three of the series."""
    shape = model.program.shape
    rows = np.zeros((count, frame.INPUTS_AT + shape.input_count + 1), np.int64)
    series = random.choice([0, shape.series_count // 2, shape.series_count - 1], count)
    steps = np.array([np.sum(series[:index] == series[index]) for index in range(count)])
    wave = 700 * np.sin(steps / 3) + 900 * (np.arange(count) > count // 2)
    rows[:, frame.SERIES_AT] = series
    rows[:, frame.TIME_AT] = (TIME_WRAP + (steps - 9) * shape.period) % TIME_WRAP
    rows[:, frame.INPUTS_AT :] = wave[:, None] + random.normal(0, 40, rows[:, 3:].shape)
    return rows.astype(np.int32)


def hostile_rows(model, random, count):
    """Calm rows with spikes, holes, extremes, jitter, repeats, gaps and clocks set back."""
    rows, shape = calm_rows(model, random, count).astype(np.int64), model.program.shape
    period, hour = shape.period, 3600 * shape.ticks_per_second
    gap, half, early = shape.longest_gap * period, period // 2, shape.earliness
    slips = [-period, -early, -early - 1, half, half + 1, 2 * period, gap - period, gap]
    slips += [-gap, -gap - 1, -hour, TIME_WRAP // 2]
    slipped = np.cumsum(random.choice(slips, count) * (random.random(count) < 0.25))
    rows[:, frame.TIME_AT] = (rows[:, frame.TIME_AT] + slipped) % TIME_WRAP
    rows[:, frame.FROZEN_AT] = random.random(count) < 0.1
    rows[:, -1] += random.choice([-20_000, 20_000], count) * (random.random(count) < 0.1)
    rows[:, frame.TIME_AT :][random.random(rows[:, 2:].shape) < 0.08] = MISSING
    rows[count // 2 :][: shape.longest_gap + 2][:8, -1] = MISSING
    wild = random.random(rows.shape) < 0.04
    rows[wild] = random.choice(EXTREMES, wild.sum())
    return rows.astype(np.int32)


def extreme_rows(model, random, count):
    rows = calm_rows(model, random, count)
    rows[:, frame.INPUTS_AT :] = random.choice(EXTREMES, rows[:, frame.INPUTS_AT :].shape)
    return rows


def random_state(model, random, at_bounds):
    """A valid state with this share of its words at a bound, and the rest of any magnitude."""
    state = model.state.copy()
    for start, stop, stride, low, high in model.program.lane_bounds():
        count = len(state[start:stop:stride])
        inside = random.integers(low, high + 1, count) >> random.integers(0, 2, count) * 12
        at_bound = random.random(count) < at_bounds
        words = np.where(at_bound, random.choice([low, high], count), inside)
        state[start:stop:stride] = words.clip(low, high)
    return state


def trials(model, seed, count):
    """Starting states, each with `count` rows to run from it."""
    random = np.random.default_rng(seed)
    return [
        (model.state, calm_rows(model, random, count)),
        (model.state, hostile_rows(model, random, count)),
        (model.state, extreme_rows(model, random, count)),
        (random_state(model, random, 0.1), hostile_rows(model, random, count)),
        (random_state(model, random, 1.0), extreme_rows(model, random, count)),
    ]


def changing_rows(model, random, cycle_steps):
    """A long rhythm that slips in time, becomes a meter, and is reset to noise."""
    count, shape = 70 * cycle_steps, model.program.shape
    rows, steps = calm_rows(model, random, count), np.arange(count)
    era = steps // (14 * cycle_steps)
    pattern = random.normal(0, 300, cycle_steps)[(steps + 2 * (era > 0)) % cycle_steps]
    meter = 400 * (steps % (14 * cycle_steps))
    values = np.select([era < 2, era == 2, era == 3], [pattern, pattern / 3, meter])
    rows[:, frame.SERIES_AT] = 0
    rows[:, frame.TIME_AT] = steps * shape.period % TIME_WRAP
    rows[:, -1] = values + random.normal(0, 5, count)
    return rows
