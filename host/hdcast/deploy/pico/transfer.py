"""Moving a state or a model file through a link, a chunk at a time."""

import struct
import zlib

import numpy as np

from hdcast.deploy.pico.link import Link
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.model.stored import state_crc
from hdcast.progress import Progress, silent
from hdcast.run.target import Words
from hdcast_firmware import protocol
from hdcast_firmware.kernel.frame import FROZEN_AT


def is_state_of(model: Model, crc: int) -> bool:
    """Whether a board's state is the model's, apart from whether the last row was frozen."""
    frozen = model.state.copy()
    frozen[FROZEN_AT] = 1
    return crc in (state_crc(model.state), state_crc(frozen))


def read_state(link: Link, progress: Progress = silent) -> Words:
    status = link.command(protocol.STATUS)
    data = _read(link, protocol.GET_STATE, 4 * status.state_words, 4, "the state", progress)
    if zlib.crc32(data) != status.state_crc:
        raise HdcastError(
            f"the state on {link.port} changed while it was being read, as it does when a board "
            "restarts; run the command again"
        )
    return np.frombuffer(data, "<i4").astype(np.int32)


def read_model_file(link: Link, size: int, progress: Progress = silent) -> bytes:
    return _read(link, protocol.GET_MODEL, size, 1, "the model", progress)


def write_state(link: Link, words: Words) -> None:
    """Put `words` in the board's trial. The board validates them before it uses them."""
    data = words.astype("<i4").tobytes()
    for at in range(0, len(data), protocol.CHUNK_BYTES):
        chunk = data[at : at + protocol.CHUNK_BYTES]
        link.ask(protocol.WRITE_STATE, struct.pack("<I", at // 4) + chunk)
    if link.command(protocol.STATUS).state_crc != state_crc(words):
        raise HdcastError(f"the state did not reach {link.port} intact; check the cable")


def _read(link: Link, letter: int, size: int, unit: int, what: str, progress: Progress) -> bytes:
    chunks = []
    for at in range(0, size, protocol.CHUNK_BYTES):
        if at % 4096 == 0:
            progress(f"reading {what}: {at // 1024} of {size // 1024 + 1} KB")
        chunks.append(link.ask(letter, struct.pack("<I", at // unit)))
    return b"".join(chunks)[:size]
