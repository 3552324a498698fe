"""One random UF2 or model file a call, for the quick tests and fuzz.py. A fault raises."""

import copy
import json
import struct
import zlib

import numpy as np
from device_fuzz import mutate
from uf2_files import stand_in_firmware

import hdcast
import hdcast_boards
from hdcast.errors import HdcastError
from hdcast.model import modelfile
from hdcast.run.simulator import Simulator
from hdcast_codegen import images

_WORDS = [0, 1, -1, 2, 31, 32, 33, 255, 256, 4096, 2**16, 2**29, -(2**30), 2**31 - 1, -(2**31)]
_JSON = [*_WORDS, 10**30, 0.5, 1e308, float("nan"), None, True, "", 'x"\n*/', [], [[]], {}]
_FIRMWARES = [stand_in_firmware(hdcast_boards.load(name)) for name in ("pico", "pico2")]


def preset_models():
    readings = np.sin(np.arange(400) / 5)
    return [hdcast.train({"v": readings}, "v", preset=preset) for preset in ("reghd", "kalmanhd")]


def fuzz_uf2(rng):
    """Returns whether the file was accepted, in which case it survives writing and reading."""
    data = bytearray(rng.choice(_FIRMWARES))
    for _ in range(rng.randint(1, 3)):
        # Block headers, and the binary info in the first pages, steer the parser.
        at = 512 * rng.randrange(4) + 4 * rng.randrange(rng.choice([8, 16, 128]))
        (old,) = struct.unpack_from("<i", data, at)
        struct.pack_into("<i", data, at, rng.choice([*_WORDS, old ^ 1 << rng.randrange(31)]))
    try:
        image = images.parse_uf2(mutate(data, rng) if rng.random() < 0.3 else bytes(data))
    except images.ImageError:
        return False
    image.filesystem()
    assert images.parse_uf2(images.to_uf2(image)) == image
    return True


def fuzz_model_file(model, rng):
    """A changed file is refused. With its checksum mended, what opens runs within its bounds."""
    sound = modelfile.to_bytes(model)
    damaged = mutate(sound, rng)
    assert (_opened(damaged) is None) == (damaged != sound)
    body = _changed_fields(sound, rng) if rng.random() < 0.8 else damaged[:-4]
    opened = _opened(body + struct.pack("<I", zlib.crc32(body)))
    if opened is None:
        return False
    rows = np.array(rng.choices(_WORDS, k=200 * (4 + len(opened.inputs))), np.int32)
    rows = rows.reshape(200, -1)
    rows[:, 0], rows[:, 1], rows[:, 2] = 0, len(opened.scales) - 1, -(2**30)
    rows[:, 3:-1] = rows[:, 3:-1].clip(1 - 2**29, 2**29 - 1)
    with Simulator(opened) as simulator:
        simulator.run(rows)
        opened.with_state(simulator.state())
    return True


def _opened(data):
    try:
        return modelfile.from_bytes(data)
    except HdcastError:
        return None


def _changed_fields(sound, rng):
    start = modelfile.PREAMBLE.size
    magic, version, length = modelfile.PREAMBLE.unpack_from(sound)
    header, arrays = (
        json.loads(sound[start : start + length]),
        bytearray(sound[start + length : -4]),
    )
    if rng.random() < 0.3:
        at = rng.randrange(len(arrays) - 3)
        struct.pack_into("<i", arrays, at, rng.choice(_WORDS))
    else:
        places = list(_places(header["constants"] if rng.random() < 0.5 else header))
        parent, key = rng.choice(places)
        old = parent[key]
        near = [old + 1, old - 1, old * 2] if type(old) is int else []
        parent[key] = copy.deepcopy(rng.choice(_JSON + near * 3))
        if rng.random() < 0.1:
            del parent[key]
    text = json.dumps(header).encode()
    return modelfile.PREAMBLE.pack(magic, version, len(text)) + text + arrays


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])
