"""What version 1 of the model file left unsaid: its state's layout, and its identity.

This describes files that exist, so it never changes and imports nothing of today's kernel.
"""

import json
import zlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from numpy.typing import NDArray

Bounds = tuple[int, int]
_ANY = (-(1 << 31), (1 << 31) - 1)
_OUTPUT = (-(1 << 30), (1 << 29) - 1)
_SCORE = (-(1 << 29), 1 << 29)
_VARIANCE = (0, (1 << 20) - 1)


def identity(header: Mapping[str, Any], tables: Mapping[str, NDArray[Any]]) -> int:
    keys = ("constants", "core", "inputs", "scales", "series", "target")
    text = json.dumps({key: header[key] for key in keys}, sort_keys=True, separators=(",", ":"))
    crc = zlib.crc32(text.encode())
    for name in sorted(tables, key=lambda name: (tables[name].nbytes, name)):
        crc = zlib.crc32(tables[name].tobytes() + bytes(-tables[name].nbytes % 4), crc)
    return crc >> 2


def schema(core: str, constants: Mapping[str, Any]) -> list[dict[str, Any]]:
    m = SimpleNamespace(**constants)
    fields = _frame(m) + {"levels": _levels, "reghd": _reghd, "kalmanhd": _kalmanhd}[core](m)
    return [field for field in fields if 0 not in field["shape"]]


def _signed(bits: int) -> Bounds:
    return -(1 << bits), (1 << bits) - 1


def _field(
    name: str, lanes: Bounds | dict[str, Bounds], size: int = 1, copies: int = 1
) -> dict[str, Any]:
    named = lanes if isinstance(lanes, dict) else {"": lanes}
    return {
        "name": name,
        "shape": [copies, size],
        "lanes": [[lane, *bounds] for lane, bounds in named.items()],
    }


def _frame(m: Any) -> list[dict[str, Any]]:
    series, value = m.series_count, _signed(29)
    track = {"spread": (0, (1 << 24) - 1), "width": (0, (1 << 29) - 1), "trust": _SCORE}
    return [
        *(_field(name, _ANY) for name in ("frozen", "series", "time")),
        _field("inputs", _ANY, m.input_count),
        _field("status", (0, 127)),
        *(_field(name, _OUTPUT) for name in ("prediction", "low", "high")),
        *(_field("forecast" + end, _OUTPUT, m.horizon) for end in ("", "_low", "_high")),
        _field("selected", (0, series - 1)),
        _field("bridging", _SCORE),
        _field("head", (0, m.head_mask), 1, series),
        _field("age", (0, m.warm_up + m.horizon), 1, series),
        _field("replaced", (0, m.longest_gap), 1, series),
        _field("refused", (0, m.longest_gap), 1, series),
        _field("rolled", value, 1, series),
        _field("clock", (-1, 604_799_999), 1, series),
        _field("last_prediction", _OUTPUT, 1, series),
        _field("tracks", track, m.horizon, series),
        _field("estimates", value, m.pending * m.horizon, series),
        _field("history", value, sum(ring["size"] for ring in m.rings), series),
    ]


def _levels(m: Any) -> list[dict[str, Any]]:
    series, terms = m.series_count, len(m.terms)
    bit_weight = _signed(min(20, 24 - (max(m.words, 1) - 1).bit_length()))
    top_level = max(((1 << channel["depth"]) - 1 for channel in m.channels), default=0)
    sums = {"trained": _signed(25), "correction": _signed(25)}
    fields = [
        _field("correction", _signed(25)),
        _field("bit_variance", (0, (1 << 28) - 1)),
        _field("contests", {"lead": _SCORE, "relief": _signed(24)}, m.horizon),
        _field("sums", sums, m.pending * m.horizon, series),
        _field("features", _signed(9), m.pending * terms, series),
        _field("queries", _ANY, m.pending * m.words, series),
        _field("term_cells", {"weight": _signed(20), "variance": _VARIANCE}, m.horizon * terms),
        _field(
            "bit_cells", {"weight": bit_weight, "variance": _VARIANCE}, m.horizon * 32 * m.words
        ),
        _field("levels", (0, top_level), sum(channel["size"] for channel in m.channels), series),
    ]
    fit = {
        "size": (0, (1 << 29) - 1),
        "harm": (-(1 << 29), 0),
        "corrected": _signed(20),
        "trained": _signed(20),
    }
    profile = [
        _field("slot", (0, m.season - 1)),
        _field("usual", _signed(29)),
        _field("profile_fit", fit, 1, series),
        _field("profile_corrections", _signed(28), m.season, series),
    ]
    return fields + profile if m.season else fields


def _reghd(m: Any) -> list[dict[str, Any]]:
    cosine, _, naive = range(3)
    words = (m.dimensions + 31) >> 5
    binary = m.models if m.binary_model else 0
    clusters = m.models if m.models > 1 else 0
    measured = clusters if m.clustering == cosine else 0
    is_packed = clusters > measured or (m.binary_query and m.binary_model)
    return [
        _field("response", _signed(16)),
        _field("responses", _signed(16), m.models),
        _field("weight_scales", (0, 1 << 17), binary),
        _field("encoded_bits", _ANY, words if is_packed else 0),
        _field("weight_bits", _ANY, binary * words),
        _field("encoded", (-128, 128), m.dimensions),
        _field("signs", (-64, 64), m.dimensions if m.binary_query else 0),
        _field("nearest", (0, m.models - 1)),
        _field("similarities", (-1024, 1024), clusters),
        _field("confidences", (0, 4096), clusters),
        _field("centre_lengths", (0, (1 << 15) - 1), measured),
        _field("centre_bits", _ANY, (clusters - measured) * words),
        _field("centres", _signed(19), 0 if m.clustering == naive else clusters * m.dimensions),
        _field("weights", _signed(23), m.models * m.dimensions),
    ]


def _kalmanhd(m: Any) -> list[dict[str, Any]]:
    weight = _signed(30 - max((m.dimensions - 1).bit_length(), 4))
    return [
        _field("response", (-(1 << 18), 1 << 18)),
        _field("window_variance", _VARIANCE, 1, m.series_count),
        _field("variance", _VARIANCE, 1, m.series_count),
        _field("query", _ANY, (m.dimensions + 31) >> 5, m.series_count),
        _field("cells", {"weight": weight, "row_sum": _signed(29)}, m.dimensions),
    ]
