"""The model file: its documented bytes, and what it refuses."""

import json
import struct
import zlib

import numpy as np
import pytest
from commands import forecast_model
from hypothesis import given
from hypothesis import strategies as st

from hdcast import HdcastError
from hdcast.model import modelfile


def stored():
    return modelfile.to_bytes(forecast_model())


def parts(data):
    """Read as docs/model-format.md says."""
    length = int.from_bytes(data[12:16], "little")
    return json.loads(data[16 : 16 + length]), data[16 + length : -4]


def sealed(header, arrays, version=1):
    text = json.dumps(header).encode()
    body = b"\x89HDCAST\n" + struct.pack("<II", version, len(text)) + text + arrays
    return body + struct.pack("<I", zlib.crc32(body))


def test_the_bytes_are_as_documented():
    model, (header, arrays) = forecast_model(), parts(stored())
    for name, kind, length in header["tables"]:
        table = np.frombuffer(arrays, np.dtype(kind).newbyteorder("<"), length)
        assert table.tolist() == model.program.tables[name].tolist()
        arrays = arrays[table.nbytes :]
    assert np.frombuffer(arrays, "<i4").tolist() == model.state.tolist()
    assert modelfile.to_bytes(modelfile.from_bytes(sealed(*parts(stored())))) == stored()


@given(st.data())
def test_any_flipped_bit_or_lost_tail_is_noticed(data):
    flipped = bytearray(stored())
    at = data.draw(st.integers(0, len(flipped) - 1))
    flipped[at] ^= 1 << data.draw(st.integers(0, 7))
    for damaged in (bytes(flipped), stored()[:at]):
        with pytest.raises(HdcastError, match=r"damaged|not an hdcast model"):
            modelfile.from_bytes(damaged)


def test_a_later_version_asks_for_an_upgrade():
    with pytest.raises(HdcastError, match="version 2; upgrade"):
        modelfile.from_bytes(sealed(*parts(stored()), version=2))


@pytest.mark.parametrize(
    ("constant", "value"),
    [
        ("horizon", 10**6),
        ("period", "1); system('true'"),
        ("term_bits", 2.5),
        ("rings", [{"start": 10**6, "size": 4}] * 3),
        ("miss_rate", 1 << 29),
    ],
)
def test_constants_that_would_make_the_kernel_unsafe_are_refused(constant, value):
    header, arrays = parts(stored())
    header["constants"][constant] = value
    with pytest.raises(HdcastError, match="malformed"):
        modelfile.from_bytes(sealed(header, arrays))


def test_a_state_out_of_bounds_is_refused_by_name():
    model, (header, arrays) = forecast_model(), parts(stored())
    state = model.state.copy()
    model.program.view(state, "head")[:] = -1
    with pytest.raises(HdcastError, match="head is out of bounds"):
        modelfile.from_bytes(sealed(header, arrays[: -state.nbytes] + state.tobytes()))
