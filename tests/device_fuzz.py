"""One random case a call, for the quick tests and for fuzz.py. A fault raises."""

import io
import runpy
import struct
import tempfile
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from device_models import install_for_cpython, request, row_frames

from hdcast.deploy.pico import with_saved_state
from hdcast.deploy.pico.link import decode_frame, encode_frame
from hdcast.deploy.pico.rehearsing import make_vectors
from hdcast.errors import HdcastError
from hdcast_firmware import protocol, store
from hdcast_firmware.server import Server
from hdcast_firmware.session import Session

_WORDS = [
    *["21.5", "-3", "?", "1e30", "1e400", ",", '"', "=", "shut", "series=hall", "heater=1", "save"],
    *["time=2030-01-31T12:00", "time=99999999999999999999", "time=1.5", "time=--", "time=²", "٣"],
    *["status", "freeze", "learn", "reset", "yes", "help", "\x08", "\x7f", "é"],
]
_EDGES = [0, 1, -1, 2, 64, 2**29 - 1, 2**29, -(2**30), 2**31 - 1, -(2**31)]
_loaded = {}


def module_for(model):
    """The exported module, with the C kernel, loaded into this process."""
    if model.identity not in _loaded:
        folder = tempfile.TemporaryDirectory()
        install_for_cpython(model, Path(folder.name))
        module = SimpleNamespace(**runpy.run_path(f"{folder.name}/model.py"))
        _loaded[model.identity] = module, make_vectors(model, 30), folder
    return _loaded[model.identity][0]


def serve_bytes(session, data):
    """What the server writes in answer to `data`."""
    replies = io.BytesIO()
    port = SimpleNamespace(
        wait=lambda _: (True,), readinto=io.BytesIO(data).readinto, write=replies.write
    )
    Server(session, port, console=False).run()
    return replies.getvalue()


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 4, 10**6])] = rng.randbytes(rng.choice([0, 1, 1, 4]))
    return bytes(data)


def random_lines(model, rng, count=30):
    """Typed lines, sound frames with wild contents, damaged frames and noise."""
    module_for(model)
    vectors, sequence, lines = _loaded[model.identity][1], 0, []
    for _ in range(count):
        kind = rng.randrange(6)
        if kind == 0:
            line = " ".join(rng.choices(_WORDS, k=rng.randint(1, 5))).encode() + b"\n"
        elif kind == 1:
            line = rng.randbytes(rng.choice([1, 10, 100, 1200])) + b"\n"
        elif kind == 2:
            words = rng.choices(_EDGES, k=rng.choice([1, 1, 2, 3, 4 + len(model.inputs), 66]))
            payload = struct.pack(f"<{len(words)}i", *words)
            line = encode_frame(rng.choice(b"RTSVFZGMBBWWWKQXe"), payload)
        else:
            sequence += rng.random() < 0.7
            letter = rng.choice([protocol.ROW, protocol.TRIAL_ROW])
            line = row_frames(vectors[[rng.randrange(len(vectors))]], sequence, letter)[0]
        lines.append(mutate(line, rng) if rng.random() < 0.2 else line)
    return b"".join(lines)


def fuzz_protocol(model, rng):
    """The server outlives any input, and the kernel only ever sees a valid state."""
    with tempfile.TemporaryDirectory() as folder:
        session = Session(module_for(model), folder, "", store.NOR_FLASH)
        exported, step = session.model, session.model.step_fixed

        def checked_step(reading):
            assert exported.valid(exported.words)
            return step(reading)

        exported.step_fixed = checked_step
        ending = b"\n" + request(protocol.QUIT_TRIAL)
        replies = serve_bytes(session, random_lines(model, rng) + ending).splitlines()
        assert decode_frame(replies[-1])[0] == protocol.QUIT_TRIAL | protocol.LOWER_CASE
        assert exported.valid(exported.words)
        decode_frame(mutate(replies[-1], rng))


def fuzz_saved_state(model, rng, folder):
    """A changed file is refused; with its checksums mended, only a valid state gets through."""
    module = module_for(model)
    with tempfile.TemporaryDirectory(dir=folder) as home:
        writer = store.Store(module.Model(), module.IDENTITY, home)
        writer.model.step_fixed(rng.randrange(1000))
        writer.changed()
        assert writer.save()
        (path,) = Path(home).iterdir()
        sound, words_end = path.read_bytes(), store.HEADER_BYTES + model.state.nbytes
        data, mended = mutate(sound, rng), rng.random() < 0.6
        if mended:
            words = np.frombuffer(sound[:words_end], "<i4").copy()
            words[rng.randrange(rng.choice([6, len(words)]))] = rng.choice(_EDGES)
            data = _mend(words.tobytes())
        path.write_bytes(data)
        reader = store.Store(module.Model(), module.IDENTITY, home)
        assert reader.model.valid(reader.model.words)
        assert mended or reader.fell_back == (data not in (sound, sound[:words_end]))
        assert bytes(reader.model.words) == (
            model.state.tobytes() if reader.fell_back else data[store.HEADER_BYTES : words_end]
        )
        try:
            with_saved_state(model, path)
            assert not reader.fell_back
        except HdcastError:
            assert reader.fell_back


def _mend(data):
    words = data[store.HEADER_BYTES :]
    header = data[: store.HEADER_BYTES - 8] + struct.pack("<I", zlib.crc32(words))
    return header + struct.pack("<I", zlib.crc32(header)) + words
