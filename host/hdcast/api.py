"""The functions that `hdcast` offers in Python. The commands of the same names call them.

`model` is a Model or the path of a model file. `data` is a path, a pandas or polars DataFrame, a
dict of arrays, or an array. `**reading` says how to read it, with the keywords `target`, `time`,
`time_unit`, `series`, `missing`, `day_first`, `decimal` and `timezone`. `progress` and `audit`
are called with lines of text.

Each function imports what it needs, so that no command pays for another's libraries.
"""

import datetime
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hdcast_boards
from hdcast.errors import HdcastError
from hdcast.files import PathLike, write_atomically
from hdcast.logs import Request, read_log, sources
from hdcast.logs.spans import Bound, find_span
from hdcast.model import Model, modelfile, overwriting
from hdcast.progress import Progress, silent

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from hdcast.cost.describing import Info
    from hdcast.evaluation.results import Evaluation
    from hdcast.run.checking import Check
    from hdcast.training import Settings

Period = str | datetime.timedelta
Columns = str | Sequence[str]

READING_KEYWORDS = ("time", "time_unit", "series", "missing", "day_first", "decimal", "timezone")
_UNIT_MS = {
    "ms|milliseconds?": 1,
    "s|secs?|seconds?": 1000,
    "m|mins?|minutes?": 60_000,
    "h|hrs?|hours?": 3_600_000,
    "d|days?": 86_400_000,
    "w|weeks?": 604_800_000,
}


def train(
    data: Any,
    target: Columns = (),
    *,
    inputs: Columns | None = None,
    start: Bound = None,
    until: Bound = None,
    progress: Progress = silent,
    audit: Progress = silent,
    **keywords: Any,
) -> Model:
    """Train on the rows of `data` from `start` to `until`.

    Besides the reading keywords, it takes `task`, `horizon`, `every`, `average`, `coverage`,
    `window`, `dimensions`, `max_cycles`, `max_ram`, `form`, `board`, `preset`, `options` and
    `seed`.
    """
    from hdcast import training

    reading = {name: keywords.pop(name) for name in READING_KEYWORDS if name in keywords}
    settings = _settings(keywords)
    timed = settings.task == "forecast"
    if inputs is None and timed:
        inputs = ()
    progress("reading the data")
    log = read_log(data, Request(target, inputs, timed=timed, **reading))  # type: ignore[arg-type]
    span = find_span(log, start, until)
    audit("\n".join(log.audit))
    return training.train(log.take(span), settings, progress, audit)


def untrained(low: float, high: float, target: Columns = "reading", **keywords: Any) -> Model:
    """A model that has seen no data, for readings roughly from `low` to `high`."""
    from hdcast import training

    names = [target] if isinstance(target, str) else list(target)
    if len(names) != 1:
        raise HdcastError("a model without training data has one series; give one --target")
    if "missing" in keywords:
        keywords["missing"] = Request(missing=keywords["missing"]).missing
    return training.untrained(low, high, names[0], _settings(keywords))


def load(model: Model | PathLike) -> Model:
    """Read a model file."""
    return model if isinstance(model, Model) else modelfile.load(model)


def save(model: Model, path: PathLike) -> None:
    """Write a model file, all at once or not at all. It replaces only another model."""
    overwriting.guard_model(path)
    modelfile.save(model, path)


def predict(
    model: Model | PathLike,
    data: Any,
    *,
    frozen: bool = False,
    on: str = "sim",
    above: float | None = None,
    below: float | None = None,
    within: int | None = None,
    **reading: Any,
) -> "pd.DataFrame":
    """A row for each row of `data`, with what was predicted before its reading was seen.

    `above` or `below` adds the chance that one of the next `within` readings passes that value.
    """
    from hdcast.deploy.targets import open_target
    from hdcast.run import predicting, queries

    model = load(model)
    asked = queries.optional_question(model, above, below, within)
    logs = sources.stream_for(model, data, reading, silent)
    with open_target(model, on) as target:
        blocks = predicting.predict_blocks(model, logs, frozen, target)
        table = predicting.table(model, blocks, asked)
    if hasattr(data, "iloc"):
        table.index = data.index
    return table


def evaluate(
    model: Model | PathLike,
    data: Any,
    *,
    start: Bound = None,
    until: Bound = None,
    noise: str | None = None,
    seed: int = 0,
    forecasts: Any = None,
    report: PathLike | None = None,
    board: str = "pico",
    progress: Progress = silent,
    audit: Progress = silent,
    **reading: Any,
) -> "Evaluation":
    """Score the model, frozen and learning, beside baselines and your own `forecasts`.

    `report` names an HTML page to write.
    """
    from hdcast.evaluation.evaluating import evaluate_log
    from hdcast.evaluation.own import line_up

    find_board(board)
    if report is not None:
        overwriting.guard_page(report, data, model)
    model = load(model)
    progress("reading the data")
    log = sources.read_for(model, data, reading, need_target=True)
    own = line_up(forecasts, data, log)
    evaluation = evaluate_log(model, log, start, until, noise, seed, progress, own)
    if report is not None:
        from hdcast.evaluation.report import html_report

        page = html_report(model, evaluation, info(model, board, progress=progress))
        write_atomically(report, page.encode(errors="replace"))
    audit("\n".join(log.audit))
    return evaluation


def plot(
    model: Model | PathLike,
    data: Any,
    at: Bound = None,
    *,
    only: str | None = None,
    frozen: bool = False,
    **reading: Any,
) -> "Figure":
    """Draw the forecast made at the end of `data`, or `at` a time, with the readings around it.

    It shows the first four series, or `only` the one named.
    """
    from hdcast.evaluation import charts, outlooks, plots
    from hdcast.evaluation.evaluating import nominal_coverage

    model = load(model)
    log = sources.read_for(model, data, reading, need_target=True)
    found = outlooks.outlooks_at(model, log, at, only, frozen)
    return plots.picture([charts.outlook_chart(each, nominal_coverage(model)) for each in found])


def info(
    model: Model | PathLike,
    board: str = "pico",
    *,
    frozen: bool = False,
    progress: Progress = silent,
) -> "Info":
    """What the model is, and its RAM, flash and cycles on a board, or its `frozen` export's."""
    from hdcast.cost.describing import describe

    return describe(load(model), find_board(board), progress, frozen)


def export(
    model: Model | PathLike,
    folder: PathLike,
    format: str = "viper",
    *,
    board: str = "pico",
    name: str = "model",
    firmware: PathLike | None = None,
    frozen: bool = False,
) -> list[Path]:
    """Write the model as code for a board, and return the paths. `frozen` code only predicts."""
    from hdcast.deploy import exporting

    return exporting.export(load(model), folder, format, find_board(board), name, firmware, frozen)


def check(
    model: Model | PathLike,
    data: Any,
    on: str = "emu:viper",
    *,
    frozen: bool = False,
    start: Bound = None,
    until: Bound = None,
    progress: Progress = silent,
    **reading: Any,
) -> "Check":
    """Compare a target with the simulator. The result is true if every bit is the same."""
    from hdcast.deploy.targets import open_target
    from hdcast.run.checking import check_log

    model = load(model)
    log = sources.read_for(model, data, reading, need_target=model.task == "forecast")
    log = log.take(find_span(log, start, until))
    return check_log(model, log, on, partial(open_target, on=on, scratch=True), frozen, progress)


def find_board(name: str) -> hdcast_boards.Board:
    try:
        return hdcast_boards.load(name)
    except LookupError as error:
        raise HdcastError(str(error)) from error


def _settings(keywords: dict[str, Any]) -> "Settings":
    from hdcast.training import Settings

    if (every := keywords.pop("every", None)) is not None:
        keywords["every_ms"] = _milliseconds(every)
    return Settings(**keywords)


def _milliseconds(period: Period) -> int:
    ms = 0.0
    if isinstance(period, datetime.timedelta):
        ms = period / datetime.timedelta(milliseconds=1)
    for spellings, size in _UNIT_MS.items():
        # "1M" is a month to many people, so a lone capital M is not taken for a minute.
        pattern = rf"(\d{{0,12}}\.?\d{{1,12}})? ?(?!M$)(?i:{spellings})"
        if match := re.fullmatch(pattern, str(period).strip()):
            ms = float(match[1] or 1) * size
    if ms < 1 or abs(ms - round(ms)) > 1e-3:
        raise HdcastError(
            f"--every {period} is not a period; write it as 500ms, 30s, 15min, 1h, 1d or 1w"
        )
    return round(ms)
