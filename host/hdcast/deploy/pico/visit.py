"""Borrowing a board from its program, and giving it back."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hdcast.deploy.pico.link import Link, NoAnswer, Refused
from hdcast.deploy.pico.remote import Remote
from hdcast.errors import HdcastError
from hdcast_firmware import protocol

_SERVER_SECONDS = 1.5


@contextmanager
def visit(port: str, may_lose_learning: bool = False) -> Iterator[Remote]:
    """Stop the board's program, and start it again afterwards even if the visit fails."""
    if not may_lose_learning:
        _save_learning(port)
    remote = Remote(port)
    remote.interrupt()
    try:
        yield remote
    except BaseException:
        with suppress(HdcastError):
            remote.restart()
        raise
    remote.restart()


def _save_learning(port: str) -> None:
    """A server also saves when interrupted, but then it is too late to stop if that fails."""
    with Link(port, start_server=False) as link, suppress(NoAnswer):
        try:
            link.ask(protocol.SAVE, b"", _SERVER_SECONDS)
        except Refused as error:
            raise HdcastError(
                f"the board on {port} cannot save what it has learned, which stopping it would "
                "lose; keep that with `hdcast pull`, then free some of its filesystem"
            ) from error
