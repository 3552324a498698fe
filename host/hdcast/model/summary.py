"""What a model is, in words."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from hdcast.model.times import describe_duration, describe_time
from hdcast.tables import Table, aligned, count, figure, html_table, listing
from hdcast_codegen.units import recent_mean

if TYPE_CHECKING:
    from hdcast.model.model import Model

_NO_GAIN = 0.02  # of the error: less is not worth a model
_MOST_IMPORTANT = 3
_BULKY_NOTES = ("input_quantiles", "input_loadings")


@dataclass(frozen=True)
class Summary:
    model: "Model"

    def table(self) -> Table:
        """Labelled facts, with no header."""
        model, notes = self.model, self.model.notes
        if model.task == "forecast":
            ahead = "1 step" if model.horizon == 1 else f"1 to {model.horizon} steps"
            period = f" of {describe_duration(model.period_ms)}" if model.period_ms else ""
            means = ", as the mean of each" if model.program.shape.averages else ""
            table = [["forecasts", f"{model.target}, {ahead}{period} ahead{means}"]]
        else:
            table = [["predicts", model.target]]
        if model.series:
            table.append([f"{len(model.series):,} series", listing(model.series)])
        if model.inputs:
            table.append(["inputs", listing([source.name for source in model.inputs])])
        if model.program.shape.uses_calendar:
            table.append(["needs", "the local time on the board (or train with --time none)"])
        trained = count(notes["rows"], "reading") if notes.get("rows") else "nothing yet"
        if notes.get("trained_from") is not None:
            span = map(describe_time, (notes["trained_from"], notes["trained_until"]))
            trained += ", {} to {}".format(*span)
        table.append(["trained on", trained])
        if "validation_ratio" in notes:
            table.append(["accuracy", _accuracy(model)])
        if (since := record(model))["taken"] or since["missing"]:
            table += _record_rows(model, since)
        if shares := importance(model)[:_MOST_IMPORTANT]:
            table.append(
                ["relies on", "; ".join(f"{name} ({share:.0%})" for name, share in shares)]
            )
        size = (
            f"{model.state.nbytes:,} bytes of state, {len(model.program.table_bytes):,} of tables"
        )
        table.append(["model", _kind(model)])
        table.append(["size", f"{size}; identity {model.identity:08x}"])
        if "too_large" in notes:
            table.append(["too large", str(notes["too_large"])])
        return table

    def to_dict(self) -> dict[str, Any]:
        model = self.model
        return {
            "task": model.task,
            "preset": model.preset,
            "target": model.target,
            "inputs": [source.name for source in model.inputs],
            "series": list(model.series),
            "horizon": model.horizon,
            "period_ms": model.period_ms,
            "needs_time": model.program.shape.uses_calendar,
            "identity": model.identity,
            "state_bytes": model.state.nbytes,
            "table_bytes": len(model.program.table_bytes),
            "record": record(model),
            "notes": {name: note for name, note in model.notes.items() if name not in _BULKY_NOTES},
        }

    def __str__(self) -> str:
        return aligned(self.table(), text_columns=2)

    def html(self) -> str:
        return html_table([["", ""], *self.table()], text_columns=2)


def importance(model: "Model") -> list[tuple[str, float]]:
    """The inputs that training found useful, and their shares, largest first."""
    shares = model.notes.get("importance", {}).items()
    return sorted(((name, share) for name, share in shares if share > 0), key=lambda pair: -pair[1])


def record(model: "Model") -> dict[str, Any]:
    """How the model has done since training. The recent errors are listed by series."""
    view = partial(model.program.view, model.state)
    found: dict[str, Any] = {
        kind: int(view(f"readings_{kind}")[0]) for kind in ("taken", "refused", "missing")
    }
    for name, field in (("error", "recent_error"), ("last_value_error", "recent_move")):
        means = zip(view(field).tolist(), model.scales, strict=True)
        found[name] = [recent_mean(word, found["taken"], scale.shift) for word, scale in means]
    return found


def _record_rows(model: "Model", since: dict[str, Any]) -> Table:
    others = f"{since['refused']:,} refused, {since['missing']:,} missing"
    rows = [["since then", f"{count(since['taken'], 'reading')} taken, {others}"]]
    pairs = zip(model.series or ("",), since["error"], since["last_value_error"], strict=True)
    errors = [
        f"{f'{name}: ' * bool(name)}{figure(error)} against {figure(rival)}"
        for name, error, rival in pairs
        if error or rival
    ]
    if errors:
        rival = "the last value" if model.task == "forecast" else "the last row's target"
        rows.append(["recent error", f"{listing(errors, _MOST_IMPORTANT)} for {rival} (mean size)"])
    return rows


def _accuracy(model: "Model") -> str:
    ratio, forecasts = model.notes["validation_ratio"], model.task == "forecast"
    rival = "repeating the last value" if forecasts else "always giving the median"
    rows = "on rows kept out of training"
    if ratio < 1 - _NO_GAIN:
        return f"{min(1 - ratio, 0.99):.0%} less error (RMSE) than {rival}, {rows}"
    if ratio > 1 + _NO_GAIN:
        finding = f"WORSE than {rival}: {ratio - 1:.0%} more error (RMSE), {rows}"
    else:
        finding = f"NO BETTER than {rival}, {rows}"
    return f"{finding}. {'A longer log' if forecasts else 'More rows'} or other --inputs may help"


def _kind(model: "Model") -> str:
    name, dimensions = model.preset or "default", model.notes.get("dimensions")
    if dimensions is None:
        return name
    if model.preset:
        return f"{name}, with hypervectors of {count(dimensions, 'dimension')}"
    if not dimensions:
        return f"{name}, linear only: it uses no hypervector (0 dimensions)"
    return f"{name}, linear plus {count(dimensions, 'dimension')} (yes-or-no tests of its inputs)"
