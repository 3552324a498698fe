"""States that a board or a C program has saved, in this version's layout or an earlier one."""

import os
import sys
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from struct import pack

import numpy as np

from hdcast.errors import HdcastError
from hdcast.files import PathLike
from hdcast.model import Model, limits, modelfile
from hdcast.model.stored import Stored, schema_words, state_crc
from hdcast.run.simulator import Simulator
from hdcast_codegen.program import Words, schema_text
from hdcast_firmware import store
from hdcast_firmware.kernel.frame import FROZEN_AT, INPUTS_AT

STATE, PREVIOUS, JOURNAL = ".state", ".previous", ".journal"


class Unfit(HdcastError):
    """The message says why a state is not the model's, and follows the state's name."""


@dataclass(frozen=True)
class Saved:
    model: Model  # today's, with the state
    sequence: int = 0
    frozen: int = 0  # whether typed lines are
    may_have_journal: bool = False
    name: str = ""  # of its file, less the ending

    def to_bytes(self) -> bytes:
        """As the store of today's module would have saved it."""
        words = self.model.state.astype("<i4")
        fields = (self.frozen, self.model.identity, len(words), self.sequence, store.NO_FRAME)
        header = pack(store.HEADER_FORMAT, store.MAGIC, store.VERSION, *fields, state_crc(words))
        layout = schema_text(self.model.program.schema).encode()
        return store.sealed(header) + words.tobytes() + store.sealed(layout + bytes(4))


def stem(model: Model) -> str:
    return store.file_stem(model.identity, state_crc(model.state))


def earlier_stems(model: Model) -> list[str]:
    """The names under which earlier releases saved for this very model file."""
    start = state_crc(model.state)
    origins = [origin for origin in model.origins if origin["became_crc"] == start]
    return [store.file_stem(origin["identity"], origin["start_crc"]) for origin in origins]


def _identities(model: Model) -> list[int]:
    return [model.identity, *(origin["identity"] for origin in model.origins)]


def knows(model: Model, identity: int) -> bool:
    return identity in _identities(model)


def is_stem_of(model: Model, name: str) -> bool:
    """Whether these files are the model's, whichever state it was exported with."""
    return any(name[:-8] == store.file_stem(each, 0)[:-8] for each in _identities(model))


def with_words(model: Model, identity: int, words: Words) -> Model:
    """`model` with a state that was made under `identity`, migrated if that is an earlier one."""
    if not knows(model, identity):
        raise Unfit(f"belongs to the model {identity:08x}, not to {model.identity:08x}")
    try:
        if identity != model.identity:
            migrated = modelfile.opened(_earlier(model, identity).with_words(words))
            if migrated.identity != model.identity:
                raise ValueError("the model has changed since it was migrated")
            words = migrated.state
        return model.with_state(words)
    except modelfile.MALFORMED as error:
        raise Unfit(f"does not fit the model ({str(error).partition(';')[0]})") from error


def learning_on(model: Model) -> Model:
    """Without the last row's setting, which a new export should not start with."""
    words = model.state.copy()
    words[FROZEN_AT] = 0
    return model.with_state(words)


def parse(model: Model, data: bytes, journal: bytes | None = None) -> Saved:
    """A store's file, and the steps in its journal."""
    header = store.read_header(data[: store.HEADER_BYTES])
    if header is None:
        version = int.from_bytes(data[4:6], "little")
        is_later = version > store.VERSION and store.sealed(data[:28]) == data[:32]
        raise Unfit(
            f"has format version {version}, from a later hdcast" if is_later else "is damaged"
        )
    frozen, identity, count, sequence, _, crc = header
    end = store.HEADER_BYTES + 4 * count
    if len(data) < end or zlib.crc32(data[store.HEADER_BYTES : end]) != crc:
        raise Unfit("is damaged")
    found = with_words(model, identity, np.frombuffer(data, "<i4", count, store.HEADER_BYTES))
    layouts = (b"", schema_text(_schema(model, identity)).encode())
    wear = {store.read_trailer(data[end:], layout) for layout in layouts} - {None}
    if not wear:
        raise Unfit("is damaged, or has another layout")
    if journal:
        steps = store.read_journal(journal)
        if steps is None:
            raise Unfit("has a damaged journal")
        if steps[0] == data[28:32]:
            sequence = steps[1]
            with Simulator(found) as simulator:
                inputs = INPUTS_AT + len(model.inputs)
                store.replay(steps[3], simulator.words, inputs, simulator.step_fixed)
                found = found.with_state(simulator.state())
    return Saved(found, sequence, frozen, may_have_journal=wear != {0})


def newest(model: Model, name: str, files: Mapping[str, bytes]) -> Saved | None:
    """What a store would load from those of `files` that are called `name`, or None."""
    for ending in (STATE, PREVIOUS):
        for journal in (files.get(name + JOURNAL), None):
            try:
                return replace(parse(model, files.get(name + ending, b""), journal), name=name)
            except Unfit:
                continue
    return None


def latest(model: Model, stems: Collection[str], files: Mapping[str, bytes]) -> Saved | None:
    """The state that has learned most, of those under `stems`. `files` are by path."""
    names = sorted({path.rpartition(".")[0] for path in files})
    found = [newest(model, name, files) for name in names if name.rpartition("/")[2] in stems]
    return max(filter(None, found), key=lambda saved: saved.sequence, default=None)


def to_carry(model: Model, files: Mapping[str, bytes]) -> Saved | None:
    """What `model` learned under an earlier release, unless today's has since learned more."""
    earlier = latest(model, earlier_stems(model), files)
    current = earlier and latest(model, [stem(model)], files)
    # The sequence number goes on counting across a migration.
    return None if earlier and current and current.sequence >= earlier.sequence else earlier


def with_saved_state(model: Model, path: PathLike) -> Model:
    """`model` with the state in a store's file and the journal beside it, or in a C struct."""
    data, journal = _read(path), Path(path).with_suffix(JOURNAL)
    try:
        if data.startswith(store.MAGIC):
            found = parse(model, data, _read(journal) if journal.exists() else None)
            if found.may_have_journal and not journal.exists():
                print(
                    f"note: later readings may be in {journal.name}; copy it too", file=sys.stderr
                )
            return learning_on(found.model)
        if store.read_journal(data):
            raise HdcastError(f"{path} is a journal; name the {STATE} file, with this beside it")
        return learning_on(_from_struct(model, data))
    except Unfit as error:
        remedy = "give the model file that was deployed"
        if "damaged" in str(error):
            remedy = f"copy it again, or try the {PREVIOUS} file beside it"
        raise HdcastError(f"{path} {error}; {remedy}") from error


def _from_struct(model: Model, data: bytes) -> Model:
    """Nothing in a struct names its layout, so exactly one reading of it must make sense."""
    sizes = {
        identity: 4 * schema_words(_schema(model, identity)) for identity in _identities(model)
    }
    fault = Unfit(
        f"is no saved state, and has {len(data):,} bytes where the model's C struct has "
        + " or ".join(f"{size:,}" for size in sorted(set(sizes.values())))
    )
    found = {}
    for identity in (identity for identity, size in sizes.items() if size == len(data)):
        try:
            fitted = with_words(model, identity, np.frombuffer(data, "<i4"))
            found[fitted.state.tobytes()] = fitted
        except Unfit as error:
            fault = error
    if len(found) > 1:
        raise HdcastError(
            "the struct fits the layouts of two releases; put the header of "
            "docs/model-format.md before it, with the identity that was stored with it"
        )
    if not found:
        raise fault
    return found.popitem()[1]


def _earlier(model: Model, identity: int) -> Stored:
    origin = next(origin for origin in model.origins if origin["identity"] == identity)
    return Stored.from_origin(origin, model.behaviour(), model.program.tables)


def _schema(model: Model, identity: int) -> list[dict[str, object]]:
    is_today = identity == model.identity
    return model.program.schema if is_today else _earlier(model, identity).header["state"]


def _read(path: PathLike) -> bytes:
    try:
        if os.path.getsize(path) > limits.MAX_MODEL_BYTES:
            raise HdcastError(f"{path} is larger than any state; check the file")
        return Path(path).read_bytes()
    except OSError as error:
        raise HdcastError(f"cannot read {path}: {error.strerror}; check the path") from error
