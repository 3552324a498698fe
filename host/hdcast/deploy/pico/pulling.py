"""Bringing back what a board has learned."""

import sys
from pathlib import PurePosixPath

from hdcast.deploy import saved
from hdcast.deploy.pico import transfer
from hdcast.deploy.pico.learning import SavedFiles
from hdcast.deploy.pico.link import Link
from hdcast.deploy.pico.ports import find_port
from hdcast.deploy.pico.visit import visit
from hdcast.errors import HdcastError
from hdcast.model import Model, modelfile
from hdcast.progress import Progress, silent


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
        if not saved.knows(model, status.identity):
            raise HdcastError(
                f"the model file on {link.port} is not the model that runs there; "
                "deploy the running model again, which keeps what it has learned"
            )
        words = transfer.read_state(link, progress)
    try:
        return saved.learning_on(saved.with_words(model, status.identity, words))
    except saved.Unfit as error:
        raise HdcastError(f"the state on {link.port} {error}; restart the board") from error


def pull_stored(model: Model, port: str | None = None) -> Model:
    """`model` with what the store of a user's own program has saved. The program restarts."""
    with visit(find_port(port)) as remote:
        files = SavedFiles(remote, of_server=False)
        stems = {PurePosixPath(path).stem for path in files}
        own = stems & {saved.stem(model), *saved.earlier_stems(model)}
        # A model that was itself pulled starts from another state, and so names other files.
        others = {stem for stem in stems - own if saved.is_stem_of(model, stem)}
        found = saved.latest(model, own or (others if len(others) == 1 else ()), files)
    if found and own and others:
        print(
            "note: the board also has states of this model from another start; "
            "if you have deployed a pulled model since, name that file",
            file=sys.stderr,
        )
    if found is None:
        raise HdcastError(
            f"the board on {remote.port} has no sound saved state of this model file; "
            "name the model file that was deployed, or leave out --model if the server runs there"
        )
    return saved.learning_on(found.model)
