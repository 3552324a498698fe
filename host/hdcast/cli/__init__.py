"""The `hdcast` command. Commands import what they need when they run, to keep --help quick."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from hdcast.cli import boards, models, readings, terminal
from hdcast.errors import HdcastError

_MISTAKE, _INTERRUPTED, _CLOSED_PIPE = 2, 130, 141


@click.group(
    commands=[
        models.train,
        models.info,
        models.export,
        models.demo,
        readings.predict,
        readings.evaluate,
        readings.check,
        boards.deploy,
        boards.pull,
        boards.time_board,
        boards.emulate,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="hdcast")
def hdcast() -> None:
    """Train a forecaster on a sensor log, and run it, still learning, on a Raspberry Pi Pico.

    Start with `hdcast demo`, or with `hdcast train LOG.csv --target COLUMN -o MODEL`.
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    sys.exit(run(sys.argv[1:] if arguments is None else arguments))


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status."""
    if sys.stdout is None:
        return _refuse("standard output is closed; send it to a file or to /dev/null")
    try:
        try:
            with hdcast.make_context("hdcast", list(arguments) or ["--help"]) as context:
                hdcast.invoke(context)
        finally:
            terminal.progress.clear()
            sys.stdout.flush()
    except click.exceptions.Exit as finished:
        return finished.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "hdcast"
        return _refuse(f"{error.format_message().rstrip('.')}; see `{command} --help`")
    except HdcastError as error:
        return _refuse(str(error))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return _CLOSED_PIPE
    except OSError as error:
        _drop_output()
        where = f"{error.filename}: " if error.filename else ""
        return _refuse(f"{where}{error.strerror or error}; check the path and the free space")
    except MemoryError:
        return _refuse("out of memory; use fewer rows, columns or horizons")
    return 0


def _refuse(message: str) -> int:
    terminal.note("hdcast: error: " + " ".join(message.split()))
    return _MISTAKE


def _drop_output() -> None:
    """Python flushes standard output as it exits, and would complain a second time."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
