"""What a user might pick instead of hdcast, each as a C step function over a window of readings.

Errors come from the C built for the host, cycles from the same C on the emulated Cortex-M0+,
where float arithmetic goes to the RP2040's ROM routines as it does under pico-sdk.
"""

import ctypes
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import emlearn
import numpy as np
import ziglang
from numpy.typing import NDArray

import hdcast_boards
from bench.protocol import WINDOW, Floats
from hdcast.compile.toolchain import compile_c
from hdcast.run.emulator.bare import BareKernel, Words
from hdcast.run.emulator.chip import Chip
from hdcast.run.emulator.linking import link_c

ONE = 4096  # integer peers see a reading in [0, 1] as (reading - 0.5) * ONE
_WEIGHT_ONE = 1 << 14  # Q15 words with one bit of headroom, like CMSIS-DSP's postShift = 1
_STATE_WORDS = 4 + 3 * WINDOW
_ROM_FLOAT_ENTRIES = ("fadd", "fsub", "fmul", "fdiv")

# Each reading is stored twice, so that the window is contiguous without shifting it.
_STEP = """
#include <stdint.h>
#define N {window}
typedef {value} value;
typedef struct {{ int32_t frozen, at; {forecast} forecast; value weight[N], ring[2 * N]; }} state;
typedef union {{ int32_t word; float real; }} bits;
{definitions}
int32_t entry(state *s, int32_t word) {{
    value reading = {reading}, *x = s->ring + s->at;
    {learn}
    x[0] = x[N] = reading;
    x++;
    s->at = s->at == N - 1 ? 0 : s->at + 1;
    {predict}
    return {result};
}}
"""
_HOST_LOOP = """
void run(state *s, const int32_t *rows, int32_t *out, int count) {
    for (int i = 0; i < count; i++) { s->frozen = rows[2 * i]; out[i] = entry(s, rows[2 * i + 1]); }
}
"""
# emlearn names these for activations that the peers do not use, and there is no libm to link.
_UNUSED_MATHS = """
float tanhf(float x) { __builtin_trap(); }
float expf(float x) { __builtin_trap(); }
"""
_UNROLLED = '_Pragma("unroll") for (int i = 0; i < N; i++)'


@dataclass(frozen=True)
class Peer:
    source: str
    takes_floats: bool
    gives_floats: bool
    weights: bytes = b""

    def forecasts(self, readings: Floats, frozen: NDArray[np.bool_]) -> Floats:
        """After each reading, the forecast of the next."""
        rows, state = self._rows(readings, frozen), self._state()
        words = np.empty(len(rows), np.int32)
        library = host_library(self.source + _HOST_LOOP)
        library.run(state.ctypes, rows.ctypes, words.ctypes, len(rows))
        return self._decode(words)

    def cycles(self, readings: Floats, frozen: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Of each step on the emulator, whose forecasts must agree with the host's."""
        kernel = on_emulator(self.source, self._state())
        kernel.run(self._rows(readings, frozen))
        expected = self.forecasts(readings, frozen)
        np.testing.assert_allclose(self._decode(kernel.returned), expected, atol=1e-4)
        return kernel.cycles

    def _state(self) -> Words:
        return np.frombuffer((bytes(12) + self.weights).ljust(4 * _STATE_WORDS, b"\0"), "i4").copy()

    def _rows(self, readings: Floats, frozen: NDArray[np.bool_]) -> Words:
        centred = (readings - 0.5).astype(np.float32)
        words = centred.view(np.int32) if self.takes_floats else to_integers(readings)
        return np.column_stack([frozen, words]).astype(np.int32)

    def _decode(self, words: Words) -> Floats:
        values = words.view(np.float32) if self.gives_floats else words / ONE
        return values.astype(np.float64) + 0.5


def host_library(source: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "peer.so")
        flags = ["-shared", "-O2", "-ffp-contract=off", f"-I{emlearn.includedir}"]
        library.write_bytes(compile_c(source, flags))
        return ctypes.CDLL(str(library))


def on_emulator(source: str, state: Words, outputs: int = 0) -> BareKernel:
    libc = Path(ziglang.__file__).parent / "lib/libc/include"
    folders = (emlearn.includedir, libc / "arm-linux-musl", libc / "generic-musl")
    flags = [f"-I{folder}" for folder in folders]
    pico = hdcast_boards.load("pico")
    linked = link_c(
        source + _UNUSED_MATHS + _rom_float_calls(), pico, runtime=True, extra_flags=flags
    )
    return BareKernel(linked, state, outputs)


def to_integers(readings: Floats) -> Words:
    return np.rint((readings - 0.5) * ONE).astype(np.int32)


def emlearn_trees(estimator: Any) -> Peer:
    """A tree or forest fitted to `to_integers(windows)` and centred targets."""
    code = emlearn.convert(estimator, method="inline", dtype="int16_t").save(name="peer")
    return _peer(False, True, "s->forecast = peer_predict(x, N);", definitions=code)


def emlearn_mlp(estimator: Any) -> Peer:
    """An MLP fitted to centred windows and targets."""
    # emlearn's constructor builds the model with the host's compiler, which need not exist.
    activations = [estimator.activation] * (estimator.n_layers_ - 2) + [estimator.out_activation_]
    weights, biases = estimator.coefs_, estimator.intercepts_
    code = emlearn.net.c_generate_net_loadable(activations, weights, biases, prefix="peer")
    return _peer(True, True, "s->forecast = peer_regress1(x, N);", definitions=code)


def float_lms(weights: Floats, bias: float, rate: float) -> Peer:
    learn = f"""if (!s->frozen) {{
        float step = {rate:e}f * (reading - s->forecast);
        {_UNROLLED} s->weight[i] += step * x[i];
    }}"""
    predict = f"float sum = {bias:e}f; {_UNROLLED} sum += s->weight[i] * x[i]; s->forecast = sum;"
    return _peer(True, True, predict, learn, weights=weights.astype("f4").tobytes())


def q15_lms(weights: Floats, bias: float, rate: float) -> Peer:
    """16-bit readings and saturating 16-bit weights, with 32-bit sums."""
    gain = round(rate * 2**25 * _WEIGHT_ONE / ONE**2)
    learn = f"""if (!s->frozen) {{
        int32_t step = {gain} * (reading - s->forecast) >> 10;
        {_UNROLLED} {{
            int32_t weight = s->weight[i] + ((step * x[i] + (1 << 14)) >> 15);
            s->weight[i] = weight == (int16_t)weight ? weight : 32767 ^ weight >> 31;
        }}
    }}"""
    predict = f"""int32_t sum = {round((bias * ONE + 0.5) * _WEIGHT_ONE)};
        {_UNROLLED} sum += s->weight[i] * x[i];
        s->forecast = sum >> 14;"""
    quantized = np.rint(weights * _WEIGHT_ONE).clip(-32768, 32767).astype("i2")
    return _peer(False, False, predict, learn, weights=quantized.tobytes())


def _peer(
    takes_floats: bool,
    gives_floats: bool,
    predict: str,
    learn: str = "",
    definitions: str = "",
    weights: bytes = b"",
) -> Peer:
    source = _STEP.format(
        window=WINDOW,
        value="float" if takes_floats else "int16_t",
        reading="(bits){.word = word}.real" if takes_floats else "word",
        forecast="float" if gives_floats else "int32_t",
        result="(bits){.real = s->forecast}.word" if gives_floats else "s->forecast",
        definitions=definitions,
        learn=learn,
        predict=predict,
    )
    return Peer(source, takes_floats, gives_floats, weights)


def _rom_float_calls() -> str:
    """The compiler's float helpers as jumps into the ROM (RP2040 datasheet, section 2.8.3)."""
    rom = Chip().rp2040.bootrom.tobytes()
    (data_table,) = struct.unpack_from("<H", rom, 0x16)
    entries = struct.iter_unpack("<2sH", rom[data_table : data_table + 64])
    table = next(address for code, address in entries if code == b"SF")
    routines = struct.unpack_from(f"<{len(_ROM_FLOAT_ENTRIES)}I", rom, table)
    return "".join(
        f"__attribute__((naked)) void __aeabi_{name}(void) "
        f'{{ __asm("ldr r3, ={address}; bx r3; .ltorg"); }}\n'
        for name, address in zip(_ROM_FLOAT_ENTRIES, routines, strict=True)
    )
