"""What the benchmarks of accuracy share: their command line, tables and plots."""

import argparse
import io
import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning

from bench import protocol
from hdcast.files import write_atomically

Curves = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Setup:
    data: Path
    seeds: range
    plots: Path | None

    def plot(
        self,
        name: str,
        ticks: Sequence[str],
        labels: tuple[str, str],
        panels: Mapping[str, Curves],
        bars: bool = False,
    ) -> None:
        """Save panels with shared ticks and labels, one above another, if plots were asked for."""
        if self.plots is None:
            return
        figure = Figure((8, 1.6 + 1.6 * len(panels)), layout="constrained")
        column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, (title, curves) in zip(column, panels.items(), strict=True):
            for index, (label, values) in enumerate(curves.items()):
                if bars:
                    width = 0.8 / len(curves)
                    places = np.arange(len(ticks)) - 0.4 + (index + 0.5) * width
                    axes.bar(places, values, width, label=label)
                else:
                    axes.plot(values, marker="osD^vPX*"[index], markersize=4, label=label)
            axes.set_xticks(range(len(ticks)), ticks)
            axes.set(title=title, ylabel=labels[1], axisbelow=True)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.3)
        column[-1].set_xlabel(labels[0])
        figure.legend(
            *column[0].get_legend_handles_labels(), loc="outside right center", frameon=False
        )
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=100)
        write_atomically(self.plots / f"{name}.png", picture.getvalue())


def run_studies(description: str | None, functions: Sequence[Callable[[Setup], None]]) -> None:
    studies = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, default=protocol.DATA, help="the folder of benchmark data"
    )
    parser.add_argument("--only", nargs="+", choices=list(studies), default=list(studies))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plots", type=Path, help="a folder to save plots in")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in arguments.only:
        began = time.process_time()
        studies[name](Setup(arguments.data, range(arguments.seeds), arguments.plots))
        print(f"{name}: {time.process_time() - began:.0f} s of CPU", file=sys.stderr)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    print(
        f"### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True
    )
