"""A day ahead, learning: hdcast beside a tuned seasonal Holt-Winters filter, both as C.

Errors are over every step of the day, from the origins of bench/panel.py. Cycles are of a step that
learns and then forecasts the day, on the emulated Cortex-M0+. RAM is the state, with the forecasts.
hdcast's step also guards its readings and gives intervals; the filter's does neither.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bench import holt_winters, panel
from bench.studies import print_table
from hdcast.cost import footprint
from hdcast.logs.sources import read_for
from hdcast.run.simulator import Simulator
from hdcast.tables import figure

TIMED_STEPS = 100
METHODS = ("hdcast", "Holt-Winters, float", "Holt-Winters, integer")


def hdcast_figures(series: panel.Series) -> list[float]:
    """RMSE, cycles and RAM."""
    model, switched_on = panel.prepared(series, "trained")
    rmse = panel.errors_of(model, series, switched_on).rmse
    rows = model.rows(read_for(model, series.log[switched_on:], {}, need_target=True))
    simulator, run_up = Simulator(model), series.test_start - switched_on
    simulator.watch(rows[:run_up], [])
    cycles = footprint.cycles(model.with_state(simulator.state()), "c", rows[run_up:]).mean
    return [rmse, cycles, model.state.nbytes]


def filter_figures(series: panel.Series) -> list[list[float]]:
    day, start = series.horizon, series.test_start
    filters, gains = holt_winters.tuned(series.values[:start], day, day)
    figures = []
    for each in filters.values():
        readings, state = each.readings(series.values), each.state(gains)
        rmse = series.rmse(each.forecasts(state.copy(), readings, series.origins()))
        each.forecasts(state, readings, np.array([start - 1]))
        figures.append([rmse, each.cycles(state, readings[start:][:TIMED_STEPS]), state.nbytes])
    return figures


def main() -> None:
    arguments = panel.argument_parser(__doc__).parse_args()
    lines, relative = [], []
    for name in panel.peer_scores(arguments.panel, arguments.only).index:
        series = panel.Series.read(arguments.panel, name, horizon=1)
        series = replace(series, horizon=pd.Timedelta(days=1) // series.period)
        figures = np.array([hdcast_figures(series), *filter_figures(series)])
        errors, *costs = figures.T
        cells = [" / ".join(map(figure, errors))]
        cells += [" / ".join(f"{cost:,.0f}" for cost in column) for column in costs]
        lines.append([name, str(series.horizon), *cells])
        relative.append((figures / [figures[1, 0], 1, 1]).ravel().tolist())
    header = ["RMSE", "Emulated cycles", "RAM, bytes"]
    print_table(f"A day ahead: {' / '.join(METHODS)}", ["Series", "Steps", *header], lines)
    means = np.reshape(panel.geometric_means(relative), (len(METHODS), -1))
    summary = [
        [method, f"{rmse:.3f}", f"{cycles:,.0f}", f"{ram:,.0f}"]
        for method, (rmse, cycles, ram) in zip(METHODS, means, strict=True)
    ]
    print_table("Geometric means; RMSE as a multiple of the float filter's", ["", *header], summary)


if __name__ == "__main__":
    main()
