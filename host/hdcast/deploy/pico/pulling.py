"""Bringing back what a board has learned."""

import os

from hdcast.deploy.pico import transfer
from hdcast.deploy.pico.link import Link
from hdcast.deploy.pico.ports import find_port
from hdcast.errors import HdcastError
from hdcast.files import PathLike
from hdcast.model import Model, modelfile
from hdcast.progress import Progress, silent
from hdcast.run.target import Words
from hdcast_firmware import store
from hdcast_firmware.kernel.frame import FROZEN_AT


def pull(port: str | None = None, *, progress: Progress | None = None) -> Model:
    """The deployed model with all that it has learned. The board carries on serving."""
    progress = progress or silent
    with Link(find_port(port)) as link:
        status = link.begin()
        if not status.model_file_bytes:
            raise HdcastError(
                f"the board on {link.port} has no copy of its model file; "
                "deploy the same model again, which keeps what it has learned"
            )
        model = modelfile.from_bytes(
            transfer.read_model_file(link, status.model_file_bytes, progress)
        )
        if model.identity != status.identity:
            raise HdcastError(
                f"the model file on {link.port} is not the model that runs there; "
                "deploy the running model again, which keeps what it has learned"
            )
        return _learning_from(model, transfer.read_state(link, progress))


def with_saved_state(model: Model, path: PathLike) -> Model:
    """`model` with the state in a file that a board's store wrote."""
    buffer = _Buffer(model)
    try:
        ledger = store.read_state(os.fspath(path), buffer, model.identity)
    except OSError as error:
        raise HdcastError(f"cannot read {path}: {error.strerror}; check the path") from error
    if ledger is None:
        raise HdcastError(
            f"{path} is damaged, or is not a state of this model; "
            "try the .previous file beside it, with the model that was deployed"
        )
    return _learning_from(model, buffer.words)


class _Buffer:
    """As much of an exported model as reading a state needs."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.words = model.state.copy()

    def valid(self, words: Words) -> bool:
        try:
            self._model.with_state(words)
        except ValueError:
            return False
        return True


def _learning_from(model: Model, words: Words) -> Model:
    words[FROZEN_AT] = 0  # the last row's setting, which a new export should not start with
    return model.with_state(words)
