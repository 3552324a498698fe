"""The exported C header."""

from hdcast_codegen import c_printer
from hdcast_codegen.description import Description, banner, checked_bounds, filled, state_runs
from hdcast_codegen.generate import c_kernel
from hdcast_codegen.printer import indented
from hdcast_firmware.kernel.frame import MISSING, STATUS_NAMES
from hdcast_firmware.kernel.language import INT_MIN


def _rows(rows: list[tuple]) -> str:
    return "\n".join(indented(indented([f"{{{', '.join(map(str, row))}}}," for row in rows])))


def header(model: Description, name: str, identity: int) -> str:
    upper, runs = name.upper(), state_runs(model)
    scales = [*model.scales, *(each.scale for each in model.inputs)]
    words = [word for _, pattern, _ in runs for word in pattern.tolist()]
    patterns = ["INT32_MIN" if word == INT_MIN else str(word) for word in words]
    flags = (
        f"#define {upper}_IS_{flag.upper().replace('-', '_')} {1 << bit}"
        for bit, flag in enumerate(STATUS_NAMES)
    )
    return filled(
        "header.h.in",
        model,
        banner="\n * ".join(["/*", *banner(model, name, identity)]) + "\n */",
        name=name,
        NAME=upper,
        missing=MISSING,
        identity=identity,
        input_count=len(model.inputs),
        series_count=len(model.scales),
        status_flags="\n".join(flags),
        kernel=c_kernel(model.program, name),
        tables=c_printer.tables(model.program, name),
        scales="\n".join(indented([f"{{{s.offset!r}, {2.0**s.shift!r}}}," for s in scales])),
        patterns="\n".join(indented(c_printer.array_items(patterns))),
        runs=_rows([(len(pattern), repeats) for _, pattern, repeats in runs]),
        bounds=_rows([*checked_bounds(model.program)]),
        set_input=filled("set_input.h.in", model, name=name, NAME=upper) if model.inputs else "",
    )
