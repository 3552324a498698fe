"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def together(*options: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were set, so that each default is stated once, where it is used."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def refuse(chosen: dict[str, Any], names: set[str], reason: str) -> None:
    """Stop if any of these options was set, rather than ignore it."""
    for parameter in click.get_current_context().command.params:
        if parameter.name in names and parameter.name in chosen:
            raise click.UsageError(f"{parameter.opts[-1]} {reason}")


model = click.argument("model")
data = click.argument("data")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
board = click.option(
    "--board", metavar="BOARD", help="pico (default), pico-w, pico2, pico2-w, pi or pi32."
)
name = click.option("--name", help="The name of the module or header.")
frozen = click.option("--frozen", is_flag=True, help="Predict without learning.")
port = click.option("--port", metavar="PORT", help="The board's serial port, if there are several.")
model_output = click.option(
    "-o", "--output", required=True, metavar="MODEL", help="The model file to write."
)

span = together(
    click.option(
        "--from",
        "start",
        metavar="WHEN",
        help="Begin at a date (2018-04), a share (70%) or, without time, a row number.",
    ),
    click.option("--until", metavar="WHEN", help="End there; 2018-03 includes all of March."),
)

reading = together(
    click.option(
        "--target",
        multiple=True,
        metavar="COL",
        help="The column to predict: a name, a number or a pattern. Several are several series.",
    ),
    click.option("--time", metavar="COL", help="The time column, if it is not found; or none."),
    click.option(
        "--time-unit",
        type=click.Choice(["us", "ms", "s", "min", "h", "day"]),
        help="What a time column of plain numbers counts.",
    ),
    click.option("--series", metavar="COL", help="The column that names each row's series."),
    click.option(
        "--missing", multiple=True, metavar="VALUE", help="A value that means missing, as -999."
    ),
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2021."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--timezone", metavar="ZONE", help="The sensor's time zone, as Europe/Paris."),
)


def on(default: str) -> Decorator:
    return click.option(
        "--on",
        default=default,
        show_default=True,
        metavar="TARGET",
        help="sim, emu:viper, emu:native, emu:c, or a board's serial port.",
    )
