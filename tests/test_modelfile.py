"""The model file: its documented bytes, and what it refuses."""

import dataclasses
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
from hdcast_firmware.kernel import frame


def stored():
    return modelfile.to_bytes(forecast_model())


def parts(data):
    """Read as docs/model-format.md says."""
    length = int.from_bytes(data[12:16], "little")
    return json.loads(data[16 : 16 + length]), data[16 + length : -4]


def sealed(header, arrays, version=2):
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
    with pytest.raises(HdcastError, match="version 3; upgrade"):
        modelfile.from_bytes(sealed(*parts(stored()), version=3))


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


def test_the_header_names_every_word_of_the_state():
    model, (header, _) = forecast_model(), parts(stored())
    names = [
        (field["name"], lane)
        for field in header["state"]
        for _ in range(np.prod(field["shape"]))
        for lane, _, _ in field["lanes"]
    ]
    assert len(names) == len(model.state)
    for name, lane in set(names):
        at = [index for index, found in enumerate(names) if found == (name, lane)]
        assert at == model.program.view(np.arange(len(names)), name, lane).tolist()
    roles = {field["name"]: field["role"] for field in header["state"]}
    assert (roles["time"], roles["forecast"], roles["history"]) == ("in", "out", "own")


def in_another_order(header, arrays):
    """The file that a kernel with its fields and lanes reversed would write."""
    state, at, pieces = forecast_model().state, 0, []
    for field in header["state"]:
        records = state[at:][: np.prod(field["shape"]) * len(field["lanes"])]
        pieces.insert(0, records.reshape(-1, len(field["lanes"]))[:, ::-1].tobytes())
        field["lanes"].reverse()
        at += len(records)
    header["state"].reverse()
    header["identity"] += 1
    return header, arrays[: -state.nbytes] + b"".join(pieces)


def test_a_state_in_another_order_is_copied_by_name():
    opened = modelfile.from_bytes(sealed(*in_another_order(*parts(stored()))))
    assert opened.state.tolist() == forecast_model().state.tolist()
    assert opened.identity == forecast_model().identity
    assert [origin["identity"] for origin in opened.origins] == [opened.identity + 1]


def test_a_field_that_the_kernel_lacks_is_not_dropped():
    header, arrays = parts(stored())
    header["state"][-1]["name"] = "wisdom"
    with pytest.raises(HdcastError, match="no place for wisdom"):
        modelfile.from_bytes(sealed(header, arrays))


def test_the_identity_covers_the_layout(monkeypatch):
    before, fields = forecast_model().identity, frame.fields
    monkeypatch.setattr(frame, "fields", lambda m: [*fields(m)[:-2], *fields(m)[:-3:-1]])
    program = dataclasses.replace(forecast_model().program)
    assert dataclasses.replace(forecast_model(), program=program).identity != before


def test_a_state_out_of_bounds_is_refused_by_name():
    model, (header, arrays) = forecast_model(), parts(stored())
    state = model.state.copy()
    model.program.view(state, "head")[:] = -1
    with pytest.raises(HdcastError, match="head is out of bounds"):
        modelfile.from_bytes(sealed(header, arrays[: -state.nbytes] + state.tobytes()))
