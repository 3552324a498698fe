"""The exported C header."""

from hdcast_codegen import c_printer, routines
from hdcast_codegen.description import Description, banner, filled
from hdcast_codegen.generate import c_kernel
from hdcast_codegen.printer import indented
from hdcast_firmware.kernel import queries
from hdcast_firmware.kernel.frame import MISSING, STATUS_NAMES


def _with_tables(routine: routines.Routine, name: str, prefix: str) -> str:
    tables = c_printer.tables(routine.machine, prefix)
    function = routine.c_function(f"{name}_{routine.name}", prefix)
    return "\n\n".join([routine.c_types(prefix), tables, function])


def header(model: Description, name: str, identity: int) -> str:
    upper = name.upper()
    scales = routines.all_scales(model)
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
        restoration=_with_tables(routines.restoration(model), name, f"{name}_start"),
        validation=_with_tables(routines.validation(model.program), name, f"{name}_bounds"),
        queries="\n\n".join(
            query.c_function(f"{name}_{query.name}_fixed", name)
            for query in routines.query_routines(model.program)
        ),
        above=queries.ABOVE,
        below=queries.BELOW,
        certain=queries.CERTAIN,
        set_input=filled("set_input.h.in", model, name=name, NAME=upper) if model.inputs else "",
    )
