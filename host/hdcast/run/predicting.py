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
from hdcast.run.target import Target, run_in_batches
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import HIGH, LOW, MISSING, PREDICTION, SERIES_AT, STATUS

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_WORDS = 1 << 18
_STATUS_FIELD = 3


@dataclass(frozen=True)
class Block:
    """Outputs for consecutive data rows. Wide form has a group for each series, the rest one."""

    outputs: Words  # [row, group, word]; all MISSING for a row that the reader skipped
    series: Words  # [row, group]
    group_names: tuple[str, ...]  # () unless wide


def predict_blocks(
    model: Model, logs: Iterable[Log], frozen: bool, target: Target, progress: Progress = silent
) -> Generator[Block, None, None]:
    """Run the model over the parts of a log, yielding each row as soon as those above it are in."""
    for log in logs:
        rows = model.rows(log, frozen=frozen or not log.has_target)
        names = log.series_names if log.wide else ()
        groups = len(names) or 1
        shape = (len(log.rows), groups)
        outputs = np.full((*shape, len(output_names(model.horizon))), MISSING, np.int32)
        series = np.zeros(shape, np.int32)
        row = log.row - log.rows.start
        group = log.series if log.wide else np.zeros(len(log), np.int32)
        series[row, group] = rows[:, SERIES_AT]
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
                yield Block(outputs[block], series[block], names)
            sent = ready
            progress(f"predicted {log.rows.start + batch.stop // groups:,} rows")


def csv_text(model: Model, blocks: Iterable[Block]) -> Iterator[bytes]:
    """The blocks as CSV. The text does not depend on where one block ends and the next begins."""
    # The fewest decimals that tell neighbouring fixed-point values apart.
    decimals = np.ceil([scale.shift * math.log10(2) for scale in model.scales])
    units = 10.0 ** np.clip(decimals, 0, 300)
    for index, block in enumerate(blocks):
        if index == 0:
            yield _header(_column_names(model, block.group_names))
        unit = units[block.series][..., None]
        values = np.rint(_values(model, block) * unit) / unit + 0.0  # adding 0.0 turns -0.0 to 0.0
        lines = pl.DataFrame(values.reshape(block.series.size, -1), orient="row", nan_to_null=True)
        texts, codes = _statuses(block.outputs[:, :, STATUS])
        lines.insert_column(_STATUS_FIELD, pl.Series("status", texts).gather(codes.ravel()))
        text = io.BytesIO()
        lines.write_csv(text, include_header=False)
        if block.group_names:
            # Joining a line for each group is far quicker than writing thousands of columns.
            characters = np.frombuffer(text.getbuffer(), np.uint8)
            ends = np.flatnonzero(characters == ord("\n")).reshape(block.series.shape)
            characters[ends[:, :-1]] = ord(",")
        yield text.getvalue()


def table(model: Model, blocks: Iterable[Block]) -> "pd.DataFrame":
    """The blocks as a DataFrame with the CSV's columns."""
    import pandas as pd

    # Block by block, since converting all at once takes several times the table's memory.
    parts = [(_values(model, b), b.outputs[:, :, STATUS].copy(), b.group_names) for b in blocks]
    value_parts, status_parts, (group_names, *_) = zip(*parts, strict=True)
    values = np.concatenate(value_parts)
    texts, codes = _statuses(np.concatenate(status_parts))
    status_type = pd.CategoricalDtype(texts)
    columns: list[Any] = []
    for group in range(codes.shape[1]):
        fields: list[Any] = list(values[:, group].T)
        fields.insert(_STATUS_FIELD, pd.Categorical.from_codes(codes[:, group], dtype=status_type))
        columns += fields
    names = _column_names(model, group_names)
    return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


def _value_words(model: Model) -> list[int]:
    steps = range(1, model.horizon + 1) if model.task == "forecast" else ()
    later = [word for ahead in steps for word in forecast_columns(model.horizon, ahead)]
    return [PREDICTION, LOW, HIGH, *later]


def _column_names(model: Model, group_names: tuple[str, ...]) -> list[str]:
    words = _value_words(model)
    words.insert(_STATUS_FIELD, STATUS)
    names = output_names(model.horizon)
    prefixes = [f"{group}:" for group in group_names] or [""]
    return [prefix + names[word] for prefix in prefixes for word in words]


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
