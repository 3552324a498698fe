"""Commands that talk to a board: deploy, pull, time-board and emulate."""

import dataclasses
import json
import signal
import sys
from contextlib import closing
from typing import Any

import click

from hdcast.cli import options, terminal
from hdcast.errors import HdcastError

_PICO_ONLY = {"port", "form", "library", "with_store", "uart", "overwrite"}
_PI_ONLY = {"board", "serial_port", "ssh_options", "ssh_config", "service"}

_ssh = options.together(
    click.option("--host", metavar="USER@HOST", help="A Raspberry Pi, reached over ssh."),
    click.option(
        "--ssh-option", "ssh_options", multiple=True, metavar="KEY=VALUE", help="As ssh -o."
    ),
    click.option("--ssh-config", metavar="FILE", help="As ssh -F."),
)


def _flag(name: str, text: str) -> options.Decorator:
    return click.option(name, is_flag=True, default=None, help=text)


@click.command()
@options.model
@options.port
@options.name
@click.option(
    "--form", type=click.Choice(["native", "viper"]), help="[default: the fastest that can run]"
)
@_flag("--library", "Install only the module, for your own program.")
@_flag("--with-store", "With --library, also install the state store.")
@click.option("--uart", metavar="ID,TX,RX[,BAUD]", help="Serve on a UART instead of USB.")
@_flag("--overwrite", "Move files of yours that are in the way to *.bak.")
@_flag("--discard-learning", "Drop what the board has learned.")
@_ssh
@options.board
@click.option("--serial-port", metavar="DEVICE", help="Where the Pi's service listens.")
@click.option("--service/--no-service", default=None, help="Whether to start the Pi's service.")
def deploy(model: str, host: str | None, **chosen: Any) -> None:
    """Install MODEL and its server on a Pico or a Pi.

    A Pi is named with --host. The install is checked against the simulator.
    """
    from hdcast import api

    chosen = options.given(chosen)
    loaded = api.load(model)
    if host is None:
        from hdcast.deploy import pico

        # A Pico says itself what it is.
        if "board" in chosen and api.find_board(chosen["board"]).mpy_arch:
            del chosen["board"]
        options.refuse(chosen, _PI_ONLY, "is for a Pi; add --host USER@HOST")
        terminal.say(pico.deploy(loaded, progress=terminal.progress, **chosen).summary())
        return

    from hdcast.deploy import pi

    options.refuse(chosen, _PICO_ONLY, "is for a Pico, and does not go with --host")
    if "board" in chosen:
        chosen["board"] = api.find_board(chosen["board"])
    forget = chosen.pop("discard_learning", False)
    lines = pi.deploy(loaded, host, forget=forget, progress=terminal.progress, **chosen)
    terminal.say("\n".join(lines))


@click.command()
@options.model_output
@options.port
@_ssh
@options.name
@click.option("--state", metavar="FILE", help="A saved state, or the bytes of a C struct.")
@click.option(
    "--model", metavar="MODEL", help="The model of --state, or of your own program on the board."
)
def pull(output: str, **chosen: Any) -> None:
    """Fetch the model from a board, with all that it has learned."""
    from hdcast import api
    from hdcast.deploy import pico
    from hdcast.model import overwriting

    chosen = options.given(chosen)
    overwriting.guard_model(output, chosen.get("state"))
    if "state" in chosen:
        if chosen.keys() != {"state", "model"}:
            raise click.UsageError("--state and --model go together, with no board named")
        learned = pico.with_saved_state(api.load(chosen["model"]), chosen["state"])
    elif "model" in chosen:
        options.refuse(chosen, _PI_ONLY | {"host", "name"}, "is for a Pi, which needs no --model")
        learned = pico.pull_stored(api.load(chosen["model"]), chosen.get("port"))
    elif "host" in chosen:
        from hdcast.deploy import pi

        options.refuse(chosen, _PICO_ONLY, "is for a Pico, and does not go with --host")
        learned = pi.pull(**chosen)
    else:
        options.refuse(chosen, _PI_ONLY | {"name"}, "is for a Pi; add --host USER@HOST")
        learned = pico.pull(progress=terminal.progress, **chosen)
    api.save(learned, output)
    terminal.note(f"wrote {output}")


@click.command("time-board")
@options.model
@options.port
@options.as_json
def time_board(model: str, port: str | None, as_json: bool) -> None:
    """Check and time MODEL on a real board, installing nothing."""
    from hdcast import api
    from hdcast.deploy import pico

    timing = pico.time_board(api.load(model), port, progress=terminal.progress)
    terminal.say(json.dumps(dataclasses.asdict(timing), indent=2) if as_json else timing.summary())
    if not timing.identical:
        raise click.exceptions.Exit(1)


@click.command()
@click.option(
    "--firmware",
    required=True,
    metavar="FILE.uf2",
    help="MicroPython for the Pico, from micropython.org, or an exported image.",
)
@click.option("--flash", metavar="FILE", help="Keep the board's flash here from run to run.")
def emulate(firmware: str, flash: str | None) -> None:
    """Start a Pico on this computer, and print its serial port.

    Lines that you type go to the board, ~reset cuts its power for a moment, and Ctrl-C stops it.
    """
    if sys.platform == "win32":
        raise HdcastError("the emulated Pico needs a pseudo-terminal; run it in WSL")
    import hdcast_boards
    from hdcast.deploy.images import read_firmware
    from hdcast.deploy.pico.emulated import RESET, EmulatedBoard

    remedy = "set --firmware to MicroPython's .uf2 for the plain Pico, from micropython.org"
    image = read_firmware(firmware, hdcast_boards.load("pico"), remedy)
    with closing(EmulatedBoard(image, flash)) as board:
        stops: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, lambda received, _: stops.append(received))
        port = board.pico.port
        terminal.say(port)
        kept = f"kept in {flash}" if flash else "lost when it stops; --flash FILE would keep it"
        terminal.note(
            f"A Pico is running on {port}, with UART0 on {board.pico.uart.port}. "
            f"Its flash is {kept}.\n"
            f"In another terminal, run `hdcast deploy MODEL --port {port}`. Then type readings "
            f"here.\n{RESET} cuts its power for a moment, and Ctrl-C stops it."
        )
        board.converse(terminal.note, lambda: bool(stops))
