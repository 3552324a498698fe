"""Commands that make or describe a model: train, info, export and demo."""

import json
import re
from typing import Any

import click

from hdcast.cli import options, terminal


def _preset_options(_context: Any, _option: Any, pairs: tuple[str, ...]) -> dict[str, Any] | None:
    parsed = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE")
        try:
            parsed[key.strip().replace("-", "_")] = json.loads(text.lower())
        except ValueError:
            parsed[key.strip().replace("-", "_")] = text.strip()
    return parsed or None


def _share(_context: Any, _option: Any, text: str | None) -> float | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d*\.?\d+) ?(%?)", text.strip())):
        raise click.BadParameter(f"{text!r} is not a share such as 0.9 or 90%")
    return float(match[1]) / (100 if match[2] or float(match[1]) > 1 else 1)


def _size(_context: Any, _option: Any, text: str | None) -> int | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,12}) ?([km]?)i?b?", text.strip().lower())):
        raise click.BadParameter(f"{text!r} is not a size such as 24000 or 24KB")
    return int(match[1]) * {"": 1, "k": 1 << 10, "m": 1 << 20}[match[2]]


@click.command()
@click.argument("data", required=False)
@options.model_output
@options.reading
@click.option("--inputs", multiple=True, metavar="A,B", help="Other columns to predict from.")
@click.option("--task", type=click.Choice(["forecast", "regress"]), help="[default: forecast]")
@click.option("--horizon", type=int, metavar="H", help="Forecast 1 to H steps ahead.")
@click.option("--every", metavar="PERIOD", help="The sampling period, as 30s, 15min or 1h.")
@click.option("--average", is_flag=True, default=None, help="Forecast the mean of each period.")
@options.span
@click.option("--coverage", callback=_share, metavar="SHARE", help="Of intervals. [default: 90%]")
@click.option("--window", type=int, metavar="N", help="How many recent readings it may use.")
@click.option("--dimensions", type=int, metavar="D", help="The size of the hypervectors.")
@click.option("--max-cycles", type=int, metavar="N", help="The budget for a step on the board.")
@click.option("--max-ram", callback=_size, metavar="BYTES", help="The budget for RAM, as 24KB.")
@click.option(
    "--form", type=click.Choice(["viper", "native", "c"]), help="What the budgets are for."
)
@options.board
@click.option("--preset", type=click.Choice(["reghd", "kalmanhd"]), help="A published method.")
@click.option(
    "--option",
    "options",
    multiple=True,
    callback=_preset_options,
    metavar="KEY=VALUE",
    help="A setting of the preset.",
)
@click.option(
    "--range",
    "rough_range",
    type=(float, float),
    metavar="LOW HIGH",
    help="Start with no DATA, from the readings' rough range.",
)
@click.option("--seed", type=int, metavar="N", help="The same data and seed give the same model.")
@options.as_json
def train(
    data: str | None,
    output: str,
    rough_range: tuple[float, float] | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Train a model on the log or table DATA."""
    chosen = options.given(chosen)
    if (data is None) == (rough_range is None):
        raise click.UsageError("give either DATA to train on or --range LOW HIGH")
    if data is not None and "target" not in chosen:
        raise click.UsageError("name the column to predict with --target")

    from hdcast import api
    from hdcast.model import overwriting
    from hdcast.model.summary import Summary

    overwriting.guard_model(output, data)
    audit: list[str] = []  # held back, so that a mistake found late is still one line
    if rough_range:
        need_data = {*api.READING_KEYWORDS, "inputs", "start", "until"} - {"missing"}
        options.refuse(chosen, need_data, "needs DATA, and does not go with --range")
        model = api.untrained(*rough_range, **chosen)
    else:
        model = api.train(data, progress=terminal.progress, audit=audit.append, **chosen)
    api.save(model, output)
    for line in audit:
        terminal.note(line)
    terminal.show(Summary(model), as_json)
    terminal.note(f"wrote {output}")


@click.command()
@options.model
@options.board
@click.option("--frozen", is_flag=True, help="Give the costs of `export --frozen`.")
@options.as_json
def info(model: str, as_json: bool, **chosen: Any) -> None:
    """Describe MODEL, with its RAM, flash and cycles on a board."""
    from hdcast import api

    terminal.show(api.info(model, progress=terminal.progress, **options.given(chosen)), as_json)


@click.command()
@options.model
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write.")
@click.option(
    "--format", type=click.Choice(["viper", "native", "c", "uf2", "hex"]), help="[default: viper]"
)
@options.board
@options.name
@click.option("--firmware", metavar="FILE.uf2", help="MicroPython, for the uf2 and hex formats.")
@click.option("--frozen", is_flag=True, help="Code that only predicts: smaller and faster.")
def export(model: str, output: str, **chosen: Any) -> None:
    """Write MODEL as code for a board."""
    from hdcast import api

    terminal.progress("generating the code")
    for path in api.export(model, output, **options.given(chosen)):
        terminal.say(str(path))


@click.command()
@click.option(
    "-o", "--output", default="demo", show_default=True, metavar="DIR", help="The folder to write."
)
def demo(output: str) -> None:
    """Forecast a day of weather and warn of frost, on an emulated Pico."""
    from hdcast.cli.demo import run_demo

    if not run_demo(output, terminal.say, terminal.progress):
        raise click.exceptions.Exit(1)
