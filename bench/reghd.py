"""RegHD beside its paper: python -m bench.reghd --data DIR [--only STUDY ...] [--plots DIR]"""

import copy
import dataclasses
import operator
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import norm
from sklearn.dummy import DummyRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from bench import protocol
from bench.paper_baselines import BinnedHD, standardised
from bench.preset_costs import COST_HEADER, COST_UNITS, cost_cells
from bench.studies import Setup, print_table, run_studies
from hdcast.cost import footprint
from hdcast.estimators import RegHDRegressor
from hdcast.training import Settings, train
from hdcast.training.presets.encoders import Floats, ProjectionEncoder, bipolar
from hdcast.training.presets.options import REGHD_DIMENSIONS, RegHDOptions
from hdcast.training.presets.predictors import binary_copy
from hdcast.training.presets.reghd import RegHD
from trials.samples import predictions, rmse, table_log

Build = Callable[[int], Any]  # a regressor from a seed

SETS = ("diabetes", "boston", "airfoil", "wine_white", "wine_red", "facebook", "ccpp", "forest")
STUDY_SETS = tuple(
    name for name in SETS if name not in ("facebook", "forest")
)  # nothing fits these
PAPER_DIMENSIONS = 4000
# The paper's Table I, in the order of SETS. It has one wine column and does not say which wine.
TABLE_I = {
    "MLP": (3385.1, 14.6, 24.2, 0.51, 0.51, 11890.7, 19.9, 701.2),
    "Decision tree": (5508.7, 32.3, 19.0, 0.59, 0.59, 11740.9, 22.8, 1437.5),
    "SVR": (4756.2, 13.5, 16.7, 0.64, 0.64, 13821.5, 24.3, 1104.7),
    "HD classification": (7921.3, 62.3, 48.9, 73.1, 73.1, 18340.0, 51.3, 1775.2),
    "RegHD-1": (5658.8, 23.0, 20.4, 0.61, 0.61, 12933.1, 23.6, 906.9),
    "RegHD-2": (4981.7, 20.5, 18.2, 0.54, 0.54, 11798.6, 21.2, 807.8),
    "RegHD-8": (4336.6, 17.5, 17.0, 0.53, 0.53, 11344.8, 20.2, 762.1),
    "RegHD-32": (3982.2, 15.8, 16.0, 0.53, 0.53, 11117.9, 20.0, 746.9),
}
# Each variant's options, and the loss of quality that the paper reports for it.
VARIANTS: dict[str, tuple[dict[str, Any], str]] = {
    "Full precision": ({}, "0%"),
    "Quantized clusters": ({"clustering": "hamming"}, "0.3%"),
    "Naively binary clusters": ({"clustering": "naive"}, "large"),
    "Binary query, integer model": ({"clustering": "hamming", "query": "binary"}, "1.5%"),
    "Integer query, binary model": ({"clustering": "hamming", "model": "binary"}, "5.2%"),
    "Binary query, binary model": (
        {"clustering": "hamming", "query": "binary", "model": "binary"},
        "largest",
    ),
}
TABLE_II = {4000: "0%", 3000: "0.1%", 2000: "0.3%", 1000: "0.9%", 500: "2.4%", 250: "", 125: ""}
PUBLISHED: dict[str, Any] = {"form": "published"}
BOARD_SET = "airfoil"
MULTIPLY_ADD_CYCLES = {"viper": 17, "native": 8.3, "c": 8.3}  # of hand-tuned loops on the Pico
PASSES = (1, 2, 3, 5, 10, 20, 30)
RECALL_THRESHOLD = 0.5
FLIPPED = (0, 0.01, 0.02, 0.05, 0.1)


def reghd(**options: Any) -> Build:
    return lambda seed: RegHDRegressor(random_state=seed, **options)


def mlp(seed: int) -> Any:
    network = MLPRegressor(
        hidden_layer_sizes=(64, 32),
        learning_rate_init=0.003,
        early_stopping=True,
        random_state=seed,
    )
    return standardised(network)


def fitted_folds(
    setup: Setup, name: str, build: Build, seed: int
) -> Iterator[tuple[Any, Floats, Floats]]:
    """A regressor trained for each fold, with the rows and targets that it has not seen."""
    rows, targets = protocol.load_table(setup.data, name)
    for seen, unseen in protocol.folds(len(targets)):
        yield build(seed).fit(rows[seen], targets[seen]), rows[unseen], targets[unseen]


def held_out_mse(setup: Setup, name: str, build: Build, seeds: range) -> float:
    """The median over seeds."""
    results = []
    for seed in seeds:
        folds = fitted_folds(setup, name, build, seed)
        errors = np.concatenate([model.predict(rows) - targets for model, rows, targets in folds])
        results.append(np.mean(errors**2))
    return float(np.median(results))


@cache
def study_errors(setup: Setup, options: RegHDOptions) -> Floats:
    build = reghd(**dataclasses.asdict(options))
    return np.array([held_out_mse(setup, name, build, setup.seeds) for name in STUDY_SETS])


def short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def mean_change(errors: Floats, reference: Floats) -> str:
    return f"{np.mean(errors / reference) - 1:+.1%}"


def table(setup: Setup) -> None:
    paper_size = partial(reghd, dimensions=PAPER_DIMENSIONS)
    unseeded: dict[str, Build] = {
        "Mean": lambda seed: DummyRegressor(),
        "SVR": lambda seed: standardised(SVR()),
    }
    seeded: dict[str, Build] = {
        "Decision tree": lambda seed: DecisionTreeRegressor(min_samples_leaf=5, random_state=seed),
        "MLP": mlp,
        "HD classification": lambda seed: standardised(BinnedHD(PAPER_DIMENSIONS, seed=seed)),
        "RegHD-1, one pass": paper_size(models=1, passes=1),
        **{f"RegHD-{models}": paper_size(models=models) for models in (1, 2, 8, 32)},
    }
    lines = []
    for label, build in (unseeded | seeded).items():
        seeds = range(1) if label in unseeded else setup.seeds
        ours = [short(held_out_mse(setup, name, build, seeds)) for name in SETS]
        published = [f" ({short(value)})" for value in TABLE_I.get(label, ())] or [""] * len(SETS)
        lines.append([label, *map(operator.add, ours, published)])
    print_table("Table I: MSE, with the paper's in brackets", ["Model", *SETS], lines)


def quantization(setup: Setup) -> None:
    reference, rows = study_errors(setup, RegHDOptions()), []
    for label, (options, published) in VARIANTS.items():
        errors = study_errors(setup, RegHDOptions(**options))
        rows.append([label, *map(short, errors), mean_change(errors, reference), published])
    print_table("Quantization: MSE", ["RegHD-8", *STUDY_SETS, "Mean change", "Paper"], rows)


def dimensions(setup: Setup) -> None:
    errors = {size: study_errors(setup, RegHDOptions(dimensions=size)) for size in TABLE_II}
    reference = errors[PAPER_DIMENSIONS]
    rows = [
        [f"{size:,}", *map(short, errors[size]), mean_change(errors[size], reference), published]
        for size, published in TABLE_II.items()
    ]
    print_table("Dimensions: MSE", ["D", *STUDY_SETS, "Mean change", "Paper"], rows)
    sizes = sorted(errors)
    ratios = np.array([errors[size] / reference for size in sizes]).T.tolist()
    labels = ("dimensions", f"MSE / MSE at D = {PAPER_DIMENSIONS:,}")
    curves = dict(zip(STUDY_SETS, ratios, strict=True))
    setup.plot("reghd-dimensions", list(map(str, sizes)), labels, {"": curves})


def passes(setup: Setup) -> None:
    """Figure 3a: RegHD-8 with D = 2,000, never stopped early."""
    curves = {}
    for name in STUDY_SETS:
        table = StandardScaler().fit_transform(
            np.column_stack(protocol.load_table(setup.data, name))
        )
        squares = np.zeros((len(setup.seeds), PASSES[-1]))
        for seed, (seen, unseen) in product(setup.seeds, protocol.folds(len(table))):
            rows, targets = table[seen, :-1], table[seen, -1]
            model = RegHD(rows, RegHDOptions(passes=1), seed)
            for done in range(PASSES[-1]):
                model.passes = 0
                model.fit(rows, targets)
                if done + 1 in PASSES:
                    misses = model.predict(table[unseen, :-1]) - table[unseen, -1]
                    squares[seed, done] += misses @ misses
        errors = np.median(squares, axis=0)[np.subtract(PASSES, 1)]
        curves[name] = (errors / errors[0]).tolist()
    ticks = list(map(str, PASSES))
    lines = [[name, *(f"{ratio:.2f}" for ratio in curve)] for name, curve in curves.items()]
    print_table("Held-out MSE after each pass, over that after one", ["Set", *ticks], lines)
    setup.plot("reghd-passes", ticks, ("passes", "MSE / MSE after one pass"), {"": curves})


def recall_error(draw: Callable[[slice], Floats], stored: int) -> float:
    """The share of wrong answers about `stored` patterns that were added up, and as many others."""
    blocks = [slice(start, start + 100) for start in range(0, 2 * stored, 100)]
    memory = sum(draw(block).sum(axis=0) for block in blocks[: len(blocks) // 2])
    likeness = np.concatenate([draw(block) @ memory for block in blocks]) / np.size(memory)
    return float(np.mean((likeness > RECALL_THRESHOLD) != (np.arange(2 * stored) < stored)))


def capacity(setup: Setup) -> None:
    """Equation 3, on the random patterns that it assumes and on the signs of encoded rows."""
    rows = StandardScaler().fit_transform(protocol.load_table(setup.data, "ccpp")[0])
    lines = []
    for size, stored in (4000, 100), (4000, 400), (4000, 1600), (100_000, 10_000):

        def random_patterns(block: slice, size: int = size) -> Floats:
            bits = np.frombuffer(np.random.default_rng(block.start).bytes(100 * size // 8), "u1")
            return bipolar(np.unpackbits(bits).astype(np.float32).reshape(100, size))

        def encoded_rows(block: slice, size: int = size) -> Floats:
            return bipolar(ProjectionEncoder(rows.shape[1], size, 0.5, 0)(rows[block]))

        expected = norm.sf(RECALL_THRESHOLD * np.sqrt(size / stored))
        encoded = f"{recall_error(encoded_rows, stored):.1%}" if 2 * stored < len(rows) else ""
        measured = recall_error(random_patterns, stored)
        lines.append([f"{size:,}", f"{stored:,}", f"{expected:.1%}", f"{measured:.1%}", encoded])
    header = ["D", "P", "Equation 3", "Random patterns", "Encoded rows of ccpp"]
    print_table("Capacity: wrong answers", header, lines)


def flip_bits(weights: Floats, bits: int, share: float, random: np.random.Generator) -> Floats:
    """The weights as signed integers of full scale, with each bit flipped with that chance."""
    if bits == 1:
        return np.where(random.random(weights.shape) < share, -weights, weights)
    half = 1 << (bits - 1)
    unit = np.abs(weights).max() / (half - 1)
    flips = (random.random((*weights.shape, bits)) < share) @ (1 << np.arange(bits))
    stored = np.round(weights / unit).astype(np.int64) + half
    return (((stored ^ flips) - half) * unit).astype(weights.dtype)


def damaged(regressor: Any, share: float, random: np.random.Generator) -> Any:
    """A copy with flipped bits in all that it learned: models and clusters, or an MLP's layers."""
    regressor = copy.deepcopy(regressor)
    if isinstance(regressor, RegHDRegressor):
        model: Any = regressor.model_
        model.clusters.centres = flip_bits(bipolar(model.clusters.centres), 1, share, random)
        binary = regressor.model == "binary"
        stored = binary_copy(model.models) if binary else model.models
        model.models = flip_bits(stored, 1 if binary else 8, share, random)
    else:
        network = regressor[-1].regressor_
        network.coefs_ = [flip_bits(layer, 8, share, random) for layer in network.coefs_]
    return regressor


def flips(setup: Setup) -> None:
    builds = {
        "RegHD-8, binary model": reghd(clustering="hamming", model="binary"),
        "RegHD-8, 8-bit model": reghd(clustering="hamming"),
        "MLP, 8-bit weights": mlp,
    }
    curves = {}
    for label, build in builds.items():
        losses = np.zeros((len(STUDY_SETS), len(setup.seeds), len(FLIPPED)))
        for index, seed in np.ndindex(losses.shape[:2]):
            random = np.random.default_rng(seed)
            for model, rows, targets in fitted_folds(setup, STUDY_SETS[index], build, seed):
                copies = (damaged(model, share, random) for share in FLIPPED)
                losses[index, seed] += [
                    np.sum((one.predict(rows) - targets) ** 2) for one in copies
                ]
        medians = np.median(losses, axis=1)
        curves[label] = np.sqrt(medians / medians[:, :1]).mean(axis=0).tolist()
    ticks = [f"{share:.0%}" for share in FLIPPED]
    cells = [[label, *(f"{ratio:.2f}" for ratio in curve)] for label, curve in curves.items()]
    print_table("Flipped bits: RMSE over that with none flipped", ["Model", *ticks], cells)


def board(setup: Setup) -> None:
    configurations = {
        **{f"k = {models}": {"models": models} for models in (1, 2, 8, 32)},
        **{label: options for label, (options, _) in VARIANTS.items() if options},
        **{f"D = {size:,}": {"dimensions": size} for size in (125, 250, 1000, 2000, 3000, 4000)},
    }
    rows, targets = protocol.load_table(setup.data, BOARD_SET)
    lines = []
    for label, options in configurations.items():
        settings, errors = Settings("regress", preset="reghd", options=PUBLISHED | options), []
        for seen, unseen in protocol.folds(len(targets)):
            model = train(table_log(rows[seen], targets[seen]), settings)
            log = table_log(rows[unseen], targets[unseen])
            errors.append(predictions(model, log) - log.target)
        in_float = reghd(**{"dimensions": REGHD_DIMENSIONS, **options})
        float_mse = held_out_mse(setup, BOARD_SET, in_float, range(1))
        mses = [float_mse, rmse(np.concatenate(errors)) ** 2]
        lines.append([label, *map(short, mses), *cost_cells(model, model.rows(log))])
    header = ["Configuration", "MSE, float", "MSE, integer", *COST_HEADER]
    print_table(f"{BOARD_SET} on the Pico: {COST_UNITS}", header, lines)


def encoder(setup: Setup) -> None:
    """Time one frozen model with two lengths of window: the difference is all multiply-adds."""
    values = protocol.load_series(setup.data, "mitv")[:1000]
    short_window, long_window = (
        protocol.train_series(
            values, preset="reghd", window=window, options=PUBLISHED | {"models": 1}
        )
        for window in (10, 20)
    )
    lines = []
    for form, reference in MULTIPLY_ADD_CYCLES.items():
        fewer, more = (
            footprint.cycles(model, form, frozen=True).mean for model in (short_window, long_window)
        )
        each, in_all = (more - fewer) / (10 * REGHD_DIMENSIONS), more / (20 * REGHD_DIMENSIONS)
        lines.append([form, f"{reference:g}", f"{each:.1f}", f"{in_all:.1f}"])
    header = ["Form", "Hand-tuned loop", "One more multiply-add", "Whole frozen step"]
    print_table("The projection encoder: emulated cycles for each multiply-add", header, lines)


if __name__ == "__main__":
    run_studies(__doc__, [table, quantization, dimensions, passes, capacity, flips, board, encoder])
