"""What the C header offers beside the step, and how it reads."""

import dataclasses
import re
import zlib

import numpy as np
import pytest
from commands import succeed
from conformance_targets import SANITIZED, STRICT, run_c
from random_models import Shape, random_model

import hdcast
from hdcast.compile.code import c_header
from hdcast.compile.toolchain import compile_c
from hdcast.model import Input, Scale
from hdcast.run.simulator import Simulator

MODEL = random_model(Shape(dimensions=40, window=4, inputs=3, series=2, period_ms=600_000))
STORING = """
#include <stdio.h>
#include <string.h>
static model_state state, before;
static model_saved saved, given;
int main(void)
{
    model_init(&state);
    while (fread(&given, sizeof given, 1, stdin)) {
        before = state;
        int loaded = model_load(&state, &given);
        if (!loaded && memcmp(&before, &state, sizeof state))
            return 1;
        putchar(loaded);
    }
    model_step_fixed(&state, 100);
    saved.state = state;
    model_save(&saved.state, &saved);
    return !fwrite(&saved, sizeof saved, 1, stdout);
}
"""


def stored(model, *given):
    """Whether each of the given bytes loaded, and what is saved after one more step."""
    source = c_header(model, "model") + STORING
    output = run_c(source, ["-std=c99", *STRICT, *SANITIZED], b"".join(given))
    return list(output[: len(given)]), output[len(given) :]


def test_pull_reads_what_c_saves_and_c_loads_it_again(tmp_path):
    _, first = stored(MODEL)
    loaded, second = stored(MODEL, first)
    (tmp_path / "saved").write_bytes(second)
    hdcast.save(MODEL, model := tmp_path / "model.hdc")
    succeed("pull", "--model", model, "--state", tmp_path / "saved", "-o", tmp_path / "pulled.hdc")
    simulator = Simulator(MODEL)
    for _ in range(2):
        simulator.step_fixed(100)
    assert loaded == [1]
    assert np.array_equal(hdcast.load(tmp_path / "pulled.hdc").state, simulator.words)


def test_a_damaged_unsafe_or_foreign_state_is_refused_and_changes_nothing():
    _, sound = stored(MODEL)
    places = [*range(32), 40, len(sound) - 1]
    flipped = [sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :] for at in places]
    _, foreign = stored(dataclasses.replace(MODEL, target="other"))
    unsafe = MODEL.state.copy()
    MODEL.program.view(unsafe, "head")[:] = 1 << 20
    header = sound[:24] + crc_bytes(unsafe.tobytes())
    unsafe_bytes = header + crc_bytes(header) + unsafe.tobytes()
    given = [*flipped, foreign, unsafe_bytes, b"\xff" * len(sound), bytes(len(sound))]
    assert stored(MODEL, *given, sound)[0] == [0] * len(given) + [1]


def crc_bytes(data):
    return zlib.crc32(data).to_bytes(4, "little")


def test_macros_name_the_period_inputs_categories_and_series():
    scale = Scale(0.0, 0)
    inputs = (
        Input("Température */ (°C)", scale),
        Input("temperature_c", scale),
        Input("天气", scale, ("light rain", "晴")),
    )
    model = dataclasses.replace(MODEL, inputs=inputs, series=("count", "north\n#error"))
    expected = {
        "PERIOD_MS": 600_000,
        "INPUT_TEMPERATURE_C": 0,
        "INPUT_TEMPERATURE_C_2": 1,
        "INPUT_2": 2,
        "INPUT_2_IS_LIGHT_RAIN": 0,
        "INPUT_2_IS_1": 1,
        "SERIES_COUNT": 0,
        "SERIES_NORTH_ERROR": 1,
    }
    shown = "".join(f'printf("%d ", M_{name});' for name in expected)
    source = f"#include <stdio.h>\n{c_header(model, 'm')}\nint main(void) {{ {shown} return 0; }}"
    assert [*map(int, run_c(source, ["-std=c99", *STRICT]).split())] == [*expected.values()]


def test_a_narrow_int_is_refused():
    with pytest.raises(hdcast.HdcastError, match="needs an int of 32 bits"):
        compile_c(c_header(MODEL, "model"), ["-target", "msp430-freestanding", "-c"])


def test_it_reads_as_short_stages_with_the_names_and_comments_of_the_source():
    header = c_header(MODEL, "model")
    stages = dict(re.findall(r"INLINE \w+ model_stage_(\w+)\(.*?\n\{\n(.*?)\n\}\n", header, re.S))
    assert {"predict", "encode", "learn", "kalman_update"} <= stages.keys()
    assert max(body.count("\n") for body in stages.values()) < 120
    assert "MODEL_VARIANCE_MAX" in stages["kalman_update"]
    assert "/* A pull is a variance times its feature" in stages["kalman_update"]
    assert not re.search(r"\b\d{10}\b", "".join(stages.values()))
