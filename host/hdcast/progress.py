"""How long jobs report their stages."""

from collections.abc import Callable

Progress = Callable[[str], None]


def silent(_message: str) -> None:
    """Progress that nobody watches."""
