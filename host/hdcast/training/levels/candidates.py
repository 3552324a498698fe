"""The terms and the encoder inputs that the trainer chooses among."""

import numpy as np
from numpy.typing import NDArray

from hdcast.training.blueprint import DAY_MS, Signal
from hdcast.training.examples import Examples
from hdcast.training.levels.recipe import BIAS, FEATURE_SPAN_BITS, Binding, Term
from hdcast.training.seasons import NEAR_LAGS
from hdcast_firmware.kernel.frame import TARGET, TIME_OF_DAY, WEEKDAY

LEVEL = Signal(TARGET)
CHANGE = Signal(TARGET, 0, 1)
MOST_LEVELS = 32
LARGEST_TERM_BITS = 22
SURVEYED = 8192  # examples from which ranges and quantiles are taken


def survey(examples: Examples) -> Examples:
    return examples.take(np.random.default_rng(0).permutation(len(examples))[:SURVEYED])


def wanders(examples: Examples, signal: Signal) -> bool:
    """Whether the last readings leave the range of the earlier ones, as the next will again."""
    earlier, later = np.split(examples.signal(signal), [len(examples) * 3 // 4])
    return bool(((later < earlier.min()) | (later > earlier.max())).mean() > 0.5)


def _steady_sources(examples: Examples) -> list[int]:
    sources = range(len(examples.data.blueprint.inputs) + 1)
    return [source for source in sources if not wanders(examples, Signal(source))]


def _term(examples: Examples, signal: Signal) -> Term:
    low, high = np.quantile(examples.signal(signal), (0.0005, 0.9995))
    bits = min(int(2 * max(-low, high)).bit_length(), LARGEST_TERM_BITS)
    bound = 1 << max(bits, FEATURE_SPAN_BITS)
    if signal.depth == 0 and examples.data.blueprint.forecasts:
        # A pull towards the mean was seen only within this range, and must not grow beyond it.
        return Term(signal, int(np.clip(low, -bound, 0)), int(np.clip(high, 0, bound - 1)))
    return Term(signal, -bound, bound - 1)


def terms(examples: Examples) -> list[Term]:
    """The bias comes first."""
    blueprint, lags = examples.data.blueprint, examples.data.lags
    inputs = range(1, len(blueprint.inputs) + 1)
    if blueprint.forecasts:
        signals = [Signal(TARGET, lag, 0) for lag in lags]
        signals += [Signal(source) for source in _steady_sources(examples)]
        signals += [Signal(source, lag, 0) for source in inputs for lag in lags[:3]]
        if examples.history.usual:
            signals += [Signal(blueprint.deviation)]
            signals += [Signal(blueprint.deviation, lag, 0) for lag in lags[:NEAR_LAGS]]
    else:
        signals = [Signal(source) for source in inputs]
    surveyed = survey(examples)
    return [BIAS] + [_term(surveyed, signal) for signal in signals]


def bindings(examples: Examples) -> list[Binding]:
    blueprint, lags = examples.data.blueprint, examples.data.lags
    if not blueprint.forecasts:
        return [Binding(Signal(index + 1)) for index in range(len(blueprint.inputs))]
    found = [Binding(CHANGE, lag - 1) for lag in lags]
    found += [
        Binding(Signal(TARGET, 0, lag)) for lag in lags if lag in (2, 3) or lag >= lags[-1] - 2
    ]
    for source in _steady_sources(examples):
        found += [Binding(Signal(source), lag) for lag in (0, *(lags[:2] if source else lags))]
    found += [Binding(Signal(index + 1, 0, 1)) for index in range(len(blueprint.inputs)) if lags]
    if examples.history.usual:
        found += [Binding(Signal(blueprint.deviation), lag) for lag in (0, *lags[:NEAR_LAGS:3])]
    if blueprint.period_ms:
        # A calendar input must have come round a few times to mean anything.
        days = len(examples.data.readings) // len(blueprint.scales) * blueprint.period_ms / DAY_MS
        for source, cycle in ((TIME_OF_DAY, 1), (WEEKDAY, 7)):
            if blueprint.period_ms < cycle * DAY_MS and days >= 3 * cycle:
                found.append(Binding(Signal(source)))
    return list(dict.fromkeys(found))


def thresholds(examples: Examples, channel: Signal) -> NDArray[np.int64]:
    """Cuts between the values seen: at quantiles, and closer together in the tails."""
    values = np.sort(survey(examples).signal(channel)).round().astype(np.int64)
    distinct = np.unique(values)
    most = MOST_LEVELS - 1 - (channel.source < 0)
    above = np.arange(1, len(distinct))
    if len(above) > most:
        even = np.linspace(0, 1, most + 2)[1:-1]
        shares = (even + (1 - np.cos(np.pi * even)) / 2) / 2
        above = np.unique(np.searchsorted(distinct, values[(shares * len(values)).astype(int)]))
        above = np.unique(np.maximum(above, 1))
    return (distinct[above - 1] + distinct[above] + 1) // 2
