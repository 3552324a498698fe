"""Error against cycles on three data sets: hdcast beside what a user might pick instead.

Everything is C on the emulated Cortex-M0+, under the protocol of bench/protocol.py.

With --horizon above 1 the error is the last step's. A peer is fitted to that step and forecasts no
other, while hdcast forecasts them all. All are frozen, as no peer can learn from so far back.
"""

import argparse
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from bench import peer_kernels, protocol
from bench.peer_kernels import Peer
from bench.protocol import WINDOW, Floats
from bench.studies import print_table
from hdcast.compile import freezing
from hdcast.cost import footprint
from hdcast.errors import HdcastError
from hdcast.files import write_atomically
from trials.samples import rmse, series_log

DATA_SETS = ("mitv", "ecf", "sft")
TIMED_STEPS = 200
NEAR_BEST = 1.15
LMS_RATES = (3e-4, 1e-3, 3e-3, 1e-2, 3e-2)
BUDGETS = (1000, 1250, 1500, 2000, 2500, 4500)  # --max-cycles, for a learning step
SETTINGS: dict[tuple[str, str], dict[str, Any]] = {
    ("hdcast", "default"): {},
    **{("hdcast", f"budget {most:,}"): {"max_cycles": most, "form": "c"} for most in BUDGETS},
    ("RegHD", ""): {"preset": "reghd", "options": {"form": "published"}},
    ("KalmanHD", ""): {"preset": "kalmanhd", "options": {"form": "stable"}},
}
FAR_SETTINGS = {key: each for key, each in SETTINGS.items() if key == ("hdcast", "default")}
MARKERS = {
    "hdcast": "o",
    "emlearn tree": "^",
    "emlearn forest": "v",
    "emlearn MLP": "s",
    "float LMS": "D",
    "Q15 LMS": "d",
    "RegHD": "P",
    "KalmanHD": "X",
}


class Point(NamedTuple):
    family: str
    size: str
    frozen: bool
    error: float
    cycles: float

    @property
    def name(self) -> str:
        return f"{self.family}, {self.size}" if self.size else self.family


def examples_of(values: Floats, horizon: int) -> Floats:
    """Each window, and then the reading `horizon` steps after it."""
    spans = sliding_window_view(values, WINDOW + horizon, axis=0)
    return spans[..., [*range(WINDOW), -1]].reshape(-1, WINDOW + 1)


def peer_error(peer: Peer, values: Floats, steps: slice, frozen: bool, horizon: int = 1) -> float:
    """RMSE over `steps`, in time order. A peer has one history, so each reading refills it."""
    readings = examples_of(values[steps.start - WINDOW - horizon + 1 : steps.stop], horizon)
    is_frozen = np.tile((np.arange(WINDOW + 1) < WINDOW) | frozen, len(readings))
    forecasts = peer.forecasts(readings.ravel(), is_frozen).reshape(readings.shape)
    return rmse(forecasts[:, WINDOW - 1] - readings[:, WINDOW])


def fitted_peers(values: Floats, horizon: int) -> Iterator[tuple[str, str, Peer, tuple[bool, ...]]]:
    """Each peer's family and size, and whether to run it frozen, learning or both."""
    train = values[protocol.split(len(values))[0]]
    examples = examples_of(train, horizon)
    integers, centred = peer_kernels.to_integers(examples[:, :-1]), examples[:, :-1] - 0.5
    targets = examples[:, -1] - 0.5
    for depth in (4, 8, 12):
        tree = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=10, random_state=0)
        peer = peer_kernels.emlearn_trees(tree.fit(integers, targets))
        yield "emlearn tree", f"depth {depth}", peer, (True,)
    for depth in (6, 10):
        forest = RandomForestRegressor(
            10, max_depth=depth, min_samples_leaf=10, max_features=0.5, random_state=0
        )
        peer = peer_kernels.emlearn_trees(forest.fit(integers, targets))
        yield "emlearn forest", f"10 of depth {depth}", peer, (True,)
    for width in (8, 32):
        network = MLPRegressor(hidden_layer_sizes=(width,), early_stopping=True, random_state=0)
        peer = peer_kernels.emlearn_mlp(network.fit(centred, targets))
        yield "emlearn MLP", f"{WINDOW}-{width}-1", peer, (True,)
    # The filters start from the least-squares weights, at the rate that is best in training.
    ridge, tail = Ridge(1e-3).fit(centred, targets), slice(len(train) * 2 // 3, len(train))
    filters: dict[str, Callable[[Floats, float, float], Peer]]
    filters = {"float LMS": peer_kernels.float_lms, "Q15 LMS": peer_kernels.q15_lms}
    for family, build in filters.items():
        if horizon > 1:
            yield family, "", build(ridge.coef_, ridge.intercept_, LMS_RATES[0]), (True,)
            continue
        candidates = [build(ridge.coef_, ridge.intercept_, rate) for rate in LMS_RATES]
        errors = [peer_error(peer, train, tail, frozen=False) for peer in candidates]
        yield family, "", candidates[int(np.nanargmin(errors))], (True, False)


def measure(values: Floats, horizon: int) -> Iterator[Point]:
    test = protocol.split(len(values))[1]
    timed = values[max(test.stop - TIMED_STEPS, 0) : test.stop]
    for family, size, peer, modes in fitted_peers(values, horizon):
        for frozen in modes:
            cycles = peer.cycles(timed[:, 0], (np.arange(len(timed)) < WINDOW) | frozen)[WINDOW:]
            error = peer_error(peer, values, test, frozen, horizon)
            yield Point(family, size, frozen, error, cycles.mean())
    for (family, size), settings in (SETTINGS if horizon == 1 else FAR_SETTINGS).items():
        try:
            # The peers are not held to a Pico's RAM, which hundreds of histories would fill.
            model = protocol.train_series(values, board="pi", horizon=horizon, **settings)
        except HdcastError as refusal:
            print(f"{family} {size}: {refusal}", file=sys.stderr)
            continue
        rows = model.rows(series_log(timed))[:: values.shape[1]]
        exported = footprint.cycles(freezing.frozen(model), "c", rows, frozen=True).mean
        yield Point(family, size, True, rmse(protocol.last_step_errors(model, values)), exported)
        if horizon == 1:
            error = rmse(protocol.test_errors(model, values, values, frozen=False))
            yield Point(family, size, False, error, footprint.cycles(model, "c", rows).mean)


def verdict(peer: Point, points: list[Point]) -> str:
    """For a peer near the best error: the cheapest hdcast model that is as accurate."""
    alike = [point for point in points if point.frozen == peer.frozen]
    if peer.family == "hdcast" or peer.error > NEAR_BEST * min(point.error for point in alike):
        return ""
    rivals = [point for point in alike if point.family == "hdcast" and point.error <= peer.error]
    if not rivals:
        return "none"
    best = min(rivals, key=lambda point: point.cycles)
    return f"{best.size}: {best.cycles / peer.cycles:.2g}"


def plot(results: dict[str, list[Point]]) -> bytes:
    figure = Figure((12.5, 6.4), layout="constrained")
    panels = figure.subplots(2, len(results), sharex=True, sharey="col", squeeze=False)
    for column, (name, points) in zip(panels.T, results.items(), strict=True):
        for axes, frozen in zip(column, (True, False), strict=True):
            for index, (family, marker) in enumerate(MARKERS.items()):
                own = [
                    point for point in points if (point.family, point.frozen) == (family, frozen)
                ]
                cycles, errors = [point.cycles for point in own], [point.error for point in own]
                axes.plot(cycles, errors, marker, color=f"C{index}", alpha=0.85, label=family)
            axes.set(xscale="log", title=f"{name}, {'frozen' if frozen else 'learning'}")
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.3)
    figure.supxlabel("Cycles a step: C on an emulated Cortex-M0+")
    figure.supylabel("RMSE")
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(), loc="outside right center", frameon=False
    )
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=protocol.DATA)
    parser.add_argument("--only", nargs="+", choices=DATA_SETS, default=DATA_SETS)
    parser.add_argument("--horizon", type=int, default=1)
    parser.add_argument("--plot", type=Path, help="where to save the picture")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    results = {}
    for name in arguments.only:
        values = protocol.load_series(arguments.data, name)
        points = results[name] = list(measure(values, arguments.horizon))
        header = ["Model", "RMSE", "Cycles", "As accurate in hdcast: share of the cycles"]
        for frozen in sorted({point.frozen for point in points}, reverse=True):
            table = [
                [point.name, f"{point.error:.4f}", f"{point.cycles:,.0f}", verdict(point, points)]
                for point in points
                if point.frozen == frozen
            ]
            print_table(f"{name}, {'frozen' if frozen else 'learning'}", header, table)
    if arguments.plot:
        write_atomically(arguments.plot, plot(results))


if __name__ == "__main__":
    main()
