"""What a board has learned: reading its saved states, and what a deploy does with each."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import numpy as np

from hdcast.deploy import saved
from hdcast.deploy.pico import layout
from hdcast.deploy.pico.remote import Remote
from hdcast.deploy.pico.survey import Survey
from hdcast.deploy.pico.transfer import is_state_of
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast_firmware import store

_CHUNK_BYTES = 12_288  # the board holds about five times this while it answers
_RETIRED = ".kept"


class SavedFiles(Mapping[str, bytes]):
    """The store's files in the root and the folders just below it, fetched when first read."""

    def __init__(self, remote: Remote, of_server: bool) -> None:
        self._remote = remote
        self._sizes = {
            path: size
            for path, size in remote.call("saved_files").items()
            if path.startswith(f"{layout.HOME}/") == of_server
        }
        self._fetched: dict[str, bytes] = {}

    def __getitem__(self, path: str) -> bytes:
        if path not in self._fetched:
            self._fetched[path] = b"".join(
                base64.b64decode(self._remote.call("read", path, at, _CHUNK_BYTES))
                for at in range(0, self._sizes[path], _CHUNK_BYTES)
            )
        return self._fetched[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)


@dataclass
class Plan:
    carries_on: bool = False
    written: dict[str, bytes] = field(default_factory=dict)  # before the switch
    displaced: list[str] = field(default_factory=list)  # by those, and so to be backed up
    retired: list[list[str]] = field(default_factory=list)  # renames after the switch
    removed: list[str] = field(default_factory=list)  # after it too, the older of each pair first


def for_library(remote: Remote, model: Model) -> Plan:
    """No file is touched, but what an earlier release learned is carried over beside it."""
    return _carrying(SavedFiles(remote, of_server=False), model)


def for_server(remote: Remote, found: Survey, model: Model, discard: bool) -> Plan:
    if discard:
        return Plan(removed=[f"{layout.HOME}/{name}" for name in sorted(found.states)])
    others = sorted(name for name in found.states if not name.startswith(saved.stem(model)))
    files = SavedFiles(remote, of_server=True) if others and model.origins else {}
    plan = _carrying(files, model)
    plan.carries_on |= len(others) < len(found.states)
    for name in others:
        stem, path = name.rpartition(".")[0], f"{layout.HOME}/{name}"
        header = store.read_header(found.states.get(stem + saved.STATE, found.states[name]))
        if header and _holds_nothing_new(stem, header, model):
            plan.removed.append(path)
        elif stem in saved.earlier_stems(model) or _was_pulled_as(model, stem, files):
            plan.retired.append([path, path + _RETIRED])
        else:
            raise HdcastError(
                "the board has learned things that this deploy would lose; keep them with "
                "`hdcast pull -o FILE`, then deploy with --discard-learning"
            )
    return plan


def _carrying(files: Mapping[str, bytes], model: Model) -> Plan:
    plan = Plan(carries_on=any(PurePosixPath(path).stem == saved.stem(model) for path in files))
    if carried := saved.to_carry(model, files):
        folder = carried.name.rpartition("/")[0] or store.FOLDER
        path = f"{folder}/{saved.stem(model)}{saved.STATE}"
        plan.carries_on, plan.written[path] = True, carried.to_bytes()
        plan.displaced += [path] if path in set(files) else []
    return plan


def _holds_nothing_new(stem: str, header: tuple[int, ...], model: Model) -> bool:
    """Whether a state is the one that was exported, or was pulled as `model`."""
    _, identity, *_, crc = header
    is_model = identity == model.identity and is_state_of(model, crc)
    return is_model or stem == store.file_stem(identity, crc)


def _was_pulled_as(model: Model, stem: str, files: Mapping[str, bytes]) -> bool:
    found = saved.latest(model, [stem], files) if saved.is_stem_of(model, stem) else None
    return found is not None and np.array_equal(saved.learning_on(found.model).state, model.state)
