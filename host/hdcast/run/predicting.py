"""Predictions for every data row of a log, in the file's order, as CSV or as a table."""

import csv
import io
import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hdcast.logs import Log
from hdcast.model import Model
from hdcast.model.outputs import forecast_columns, output_names, status_text
from hdcast.progress import Progress, silent
from hdcast.run import queries
from hdcast.run.queries import Question
from hdcast.run.simulator import Simulator
from hdcast.run.target import Target, run_in_batches
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import HIGH, LOW, MISSING, PREDICTION, SERIES_AT, STATUS

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_WORDS = 1 << 18
_STATUS_FIELD = 3
_ANSWER_DECIMALS = 4


@dataclass(frozen=True)
class Block:
    """Outputs for consecutive data rows. Wide form has a group for each series, the rest one."""

    outputs: Words  # [row, group, word]; all MISSING for a row that the reader skipped
    series: Words  # [row, group]
    readings: Words  # [row, group]
    group_names: tuple[str, ...]  # () unless wide


def predict_blocks(
    model: Model, logs: Iterable[Log], frozen: bool, target: Target, progress: Progress = silent
) -> Generator[Block, None, None]:
    """Run the model over the parts of a log, yielding each row as soon as those above it are in."""
    # A step's outputs leave out the mean that an averaging model took, so a copy works it out.
    averaging = Simulator(model) if model.program.shape.averages else None
    for log in logs:
        rows = model.rows(log, frozen=frozen or not log.has_target)
        names = log.series_names if log.wide else ()
        groups = len(names) or 1
        shape = (len(log.rows), groups)
        outputs = np.full((*shape, len(model.outputs)), MISSING, np.int32)
        series, readings = np.zeros(shape, np.int32), np.full(shape, MISSING, np.int32)
        row = log.row - log.rows.start
        group = log.series if log.wide else np.zeros(len(log), np.int32)
        taken = (
            averaging.watch(rows, [model.program.layout["reading"].start]) if averaging else rows
        )
        series[row, group], readings[row, group] = rows[:, SERIES_AT], taken[:, -1]
        # After k entries have run, every row above complete[k] is finished.
        complete = np.minimum.accumulate(np.append(row, shape[0])[::-1])[::-1]
        block_rows = max(1, _BLOCK_WORDS // math.prod(outputs.shape[1:]))
        sent = 0
        batches = run_in_batches(target, rows) if len(rows) else [(slice(0, 0), outputs[:0, 0])]
        for batch, batch_outputs in batches:
            outputs[row[batch], group[batch]] = batch_outputs
            ready = int(complete[batch.stop])
            for first in range(sent, ready, block_rows):
                block = slice(first, min(first + block_rows, ready))
                yield Block(outputs[block], series[block], readings[block], names)
            sent = ready
            progress(f"predicted {log.rows.start + batch.stop // groups:,} rows")


def csv_text(
    model: Model, blocks: Iterable[Block], asked: Question | None = None
) -> Iterator[bytes]:
    """The blocks as CSV. The text does not depend on where one block ends and the next begins."""
    # The fewest decimals that tell neighbouring fixed-point values apart.
    decimals = np.ceil([scale.shift * math.log10(2) for scale in model.scales])
    units = 10.0 ** np.clip(decimals, 0, 300)
    for index, block in enumerate(blocks):
        if index == 0:
            yield _header(_column_names(model, block.group_names, asked))
        unit = units[block.series][..., None]
        values = np.rint(_values(model, block) * unit) / unit + 0.0  # adding 0.0 turns -0.0 to 0.0
        lines = pl.DataFrame(values.reshape(block.series.size, -1), orient="row", nan_to_null=True)
        texts, codes = _statuses(block.outputs[:, :, STATUS])
        lines.insert_column(_STATUS_FIELD, pl.Series("status", texts).gather(codes.ravel()))
        answers = np.round(_answers(model, block, asked), _ANSWER_DECIMALS) + 0.0
        tails = pl.DataFrame(answers.reshape(block.series.size, -1), orient="row", nan_to_null=True)
        if len(block.group_names) <= 1:
            yield _lines(lines.hstack(tails.rename(lambda name: f"tail_{name}")), 1)
        else:
            parts = (_lines(part, len(block.group_names)).splitlines() for part in (lines, tails))
            yield b"".join(b"%b,%b\n" % pair for pair in zip(*parts, strict=True))


def _lines(frame: pl.DataFrame, groups: int) -> bytes:
    """Joining a line for each group is far quicker than writing thousands of columns."""
    text = io.BytesIO()
    frame.write_csv(text, include_header=False)
    if groups > 1:
        characters = np.frombuffer(text.getbuffer(), np.uint8)
        ends = np.flatnonzero(characters == ord("\n")).reshape(-1, groups)
        characters[ends[:, :-1]] = ord(",")
    return text.getvalue()


def table(model: Model, blocks: Iterable[Block], asked: Question | None = None) -> "pd.DataFrame":
    """The blocks as a DataFrame with the CSV's columns."""
    import pandas as pd

    # Block by block, since converting all at once takes several times the table's memory.
    parts = [
        (_values(model, b), b.outputs[..., STATUS].copy(), _answers(model, b, asked), b.group_names)
        for b in blocks
    ]
    value_parts, status_parts, answer_parts, (group_names, *_) = zip(*parts, strict=True)
    values = np.concatenate(value_parts)
    texts, codes = _statuses(np.concatenate(status_parts))
    status_type = pd.CategoricalDtype(texts)
    columns: list[Any] = []
    for group in range(codes.shape[1]):
        fields: list[Any] = list(values[:, group].T)
        fields.insert(_STATUS_FIELD, pd.Categorical.from_codes(codes[:, group], dtype=status_type))
        columns += fields
    answers = np.concatenate(answer_parts)
    columns += [column for group in range(codes.shape[1]) for column in answers[:, group].T]
    names = _column_names(model, group_names, asked)
    return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


def _value_words(model: Model) -> list[int]:
    steps = range(1, model.horizon + 1) if model.task == "forecast" else ()
    later = [word for ahead in steps for word in forecast_columns(model.horizon, ahead)]
    return [PREDICTION, LOW, HIGH, *later]


def _column_names(model: Model, group_names: tuple[str, ...], asked: Question | None) -> list[str]:
    """Answers follow every group's other columns, whose places programs may rely on."""
    words = _value_words(model)
    words.insert(_STATUS_FIELD, STATUS)
    names = output_names(model.horizon)
    prefixes = [f"{group}:" for group in group_names] or [""]
    parts = [names[word] for word in words], ["surprise", "chance"] if asked else ["surprise"]
    return [prefix + name for part in parts for prefix in prefixes for name in part]


def _answers(model: Model, block: Block, asked: Question | None) -> NDArray[np.float64]:
    columns = [queries.surprises(model, block.outputs, block.readings)]
    if asked:
        columns.append(queries.chances(model, block.outputs, block.series, asked))
    return np.stack(columns, axis=-1)


def _values(model: Model, block: Block) -> NDArray[np.float64]:
    return model.from_fixed(block.outputs[:, :, _value_words(model)], block.series[..., None])


def _statuses(words: Words) -> tuple[list[str], NDArray[np.int64]]:
    """The status texts that occur, and which one each row and group has."""
    shifted = np.maximum(words, -1) + 1
    occurs = np.bincount(shifted.ravel()) > 0
    texts = [
        status_text(code - 1) if code else "skipped" for code in np.flatnonzero(occurs).tolist()
    ]
    return texts, (np.cumsum(occurs) - 1)[shifted]


def _header(names: list[str]) -> bytes:
    """A CSV line of users' text, none of which a spreadsheet will take for a formula."""
    fields = ["'" + name if name.lstrip().startswith(tuple("=+-@")) else name for name in names]
    line = io.StringIO()
    # Some spreadsheets also split at semicolons and tabs, unless the field is quoted.
    quote_all = any(mark in field for field in fields for mark in ";\t\r")
    dialect = csv.unix_dialect if quote_all else csv.excel
    csv.writer(line, dialect, lineterminator="\n").writerow(fields)
    return line.getvalue().encode(errors="replace")
