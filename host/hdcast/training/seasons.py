"""Which lags are worth trying: the recent ones, and those a season back."""

import numpy as np

from hdcast.training.settings import Settings
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import MISSING

NEAR_LAGS = 24
SHORTEST_SEASON = 5
DEFAULT_WINDOW = 512
EXAMINED_STEPS = 1 << 16


def _repeats(
    readings: Words, shortest: int, longest: int, discount: float
) -> list[tuple[int, float]]:
    """The lags at which the changes correlate best, beyond chance, and how well."""
    recent = readings[-EXAMINED_STEPS:]
    present = recent != MISSING
    changes = np.diff(recent.astype(float)) * (present[1:] & present[:-1])
    limit = np.quantile(np.abs(changes), 0.99)
    spectrum = np.fft.rfft(np.clip(changes, -limit, limit), 2 * EXAMINED_STEPS)
    correlation = np.fft.irfft(np.abs(spectrum) ** 2)[: longest + 1]
    chance = 4 * correlation[0] / np.sqrt(present.sum())
    # Every multiple of a season repeats too, and a longer one must be clearly better.
    discounted = correlation[shortest:] * np.arange(shortest, longest + 1) ** -discount
    ranked = np.argsort(-discounted, kind="stable")[:3] + shortest
    least = max(chance, 0.05 * correlation[0])
    return [
        (int(lag), correlation[lag] / correlation[0]) for lag in ranked if correlation[lag] > least
    ]


def strongest_season(readings: Words, series_count: int, longest: int) -> int:
    """Its steps, or 0. Smooth changes correlate at short lags too, but not as a peak."""
    longest = min(longest, int((readings != MISSING).sum()) // series_count // 4)
    for shortest in (SHORTEST_SEASON, 4 * SHORTEST_SEASON, 16 * SHORTEST_SEASON):
        found = _repeats(readings, shortest - 1, longest, 0.02)
        if found and found[0][0] >= shortest:
            return found[0][0]
    return 0


def lags_to_try(
    readings: Words, series_count: int, seasons: list[int], settings: Settings
) -> tuple[int, ...]:
    """Lags from 1 up, where lag 0 is the newest reading. `seasons` are in steps."""
    length = int((readings != MISSING).sum()) // series_count
    longest = min((settings.window or DEFAULT_WINDOW) - 1, max(length // 3, 1))
    lags = set(range(1, NEAR_LAGS + 1))
    repeats = _repeats(readings, NEAR_LAGS, max(longest - 1, 0), 0.1)
    for season in seasons + [lag for lag, _ in repeats]:
        # Lag `season` is in step with the newest reading, and one less with the next reading.
        ahead = range(1, settings.horizon + 1, -(-settings.horizon // 24))
        lags |= {season - steps for steps in (-1, 0, 2, *ahead, settings.horizon)}
    return tuple(sorted(lag for lag in lags if 0 < lag <= longest))
