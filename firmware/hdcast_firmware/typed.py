"""Lines that people type: readings in their own units, and a few words."""

import sys

from hdcast_firmware.session import Session
from hdcast_firmware.store import FROZEN, SEQUENCE

if sys.implementation.name != "micropython":
    from typing import Any

_MISSING_WORDS = ("?", "nan", "na", "none", "missing")
_LARGEST = 1e38  # about what a board's float holds
_TIME_WRAP = 604_800_000
_DAYS_BEFORE_MONTH = (0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365)


def answer(session: Session, line: str) -> str:
    """Carry out a line. A mistake raises ValueError and changes nothing."""
    words = _split(line)
    command = " ".join(words).lower()
    store = session.store
    session.quit_trial()
    if command == "help":
        return _help(session.module)
    if command == "status":
        return _status(session)
    if command in ("freeze", "learn"):
        store.changed()
        store.ledger[FROZEN] = int(command == "freeze")
        return "ok frozen" if command == "freeze" else "ok learning"
    if command == "reset":
        raise ValueError("reset forgets everything learned; to go ahead, send: reset yes")
    if command in ("save", "reset yes"):
        if not (session.save() if command == "save" else session.reset()):
            raise ValueError(f"not saved: {store.problem}")
        return "ok saved" if command == "save" else "ok reset"
    return _step(session, words)


def _split(line: str) -> "list[str]":
    """Split at spaces, except between double quotes."""
    pieces = line.split('"')
    if len(pieces) % 2 == 0:
        raise ValueError("a quote is not closed")
    for quoted in range(1, len(pieces), 2):
        pieces[quoted] = pieces[quoted].replace(" ", "\0")
    return [word.replace("\0", " ") for word in "".join(pieces).split()]


def _help(module: "Any") -> str:
    fields = [module.TARGET] + list(module.INPUTS)  # noqa: RUF005 (MicroPython lacks [*a])
    usage = " ".join(["<" + name + ">" for name in fields])
    if module.SERIES:
        usage += " series=NAME"
    if module.TICKS_PER_SECOND:
        usage += " [time=2030-01-31T12:00]"
    return f"ok send {usage} with ? for a missing value, or: status freeze learn save reset"


def _status(session: Session) -> str:
    store = session.store
    mode = "frozen" if store.ledger[FROZEN] else "learning"
    problem = f"; the last save failed: {store.problem}" if store.problem else ""
    return (
        f"ok {mode} identity={session.module.IDENTITY:08x} sequence={store.ledger[SEQUENCE]} "
        f"unsaved={store.unsaved()} save_every={store.interval}s; {store.note}{problem}"
    )


def _step(session: Session, words: "list[str]") -> str:
    module, model = session.module, session.model
    values = [word for word in words if "=" not in word]
    named = dict([word.split("=", 1) for word in words if "=" in word])
    if not values:
        raise ValueError("start with the reading, or ? if there is none; try: help")
    reading = _number(values[0])
    time = named.pop("time", None)
    series = named.pop("series", None)
    inputs = _inputs(module, values[1:], named)
    ticks = module.MISSING if time is None else _ticks(time, module.TICKS_PER_SECOND)
    if series not in (module.SERIES or (None,)):
        if not module.SERIES:
            raise ValueError("this model has only one series; leave out series=")
        raise ValueError(f"name one of the model's series, as in series={module.SERIES[0]}")

    session.store.changed()
    model.freeze(bool(session.store.ledger[FROZEN]))
    model.words[module.TIME_AT] = ticks
    model.step(reading, inputs, None, series)
    return _forecast(module, model)


def _inputs(module: "Any", in_order: "list[str]", named: "dict[str, str]") -> "list[Any]":
    names = module.INPUTS
    if in_order and (named or len(in_order) != len(names)):
        raise ValueError(f"expected the reading and {len(names)} other inputs; try: help")
    for name in named:
        if name not in names:
            raise ValueError(f"this model has no input called {name}; try: help")
    texts = in_order or [named.get(name, "?") for name in names]
    return [text if module.CATEGORIES[at] else _number(text) for at, text in enumerate(texts)]


def _number(text: str) -> "float | None":
    if text.lower() in _MISSING_WORDS:
        return None
    if "," in text:
        raise ValueError("write decimals with a point, and put spaces between values")
    # float() alone takes "inf" and "1_0", and in MicroPython also "." and "-".
    if text.strip("0123456789+-.eE") == "" and text.lower().split("e")[0].strip("+-."):
        try:
            number = float(text)
            if abs(number) < _LARGEST:
                return number
        except ValueError:
            pass
    raise ValueError("not a reading or a command; try: help")


def _ticks(text: str, ticks_per_second: int) -> int:
    """In integers throughout, because a board's floats cannot hold a time."""
    if not ticks_per_second:
        raise ValueError("this model takes no time; leave out time=")
    whole, _, fraction = text.partition(".")
    fields = whole.replace("T", "-").replace(" ", "-").replace(":", "-").split("-")
    digits = all(field.isdigit() for field in fields) and (fraction + "0").isdigit()
    seconds = None
    if digits and len(fields) == 1:
        seconds = int(whole)
    elif digits and len(fields) in (3, 5, 6) and whole.count("-") == 2:
        seconds = _seconds(*([int(field) for field in fields] + [0, 0, 0])[:6])
    if seconds is None:
        raise ValueError("write local time as time=2030-01-31T12:00:00, or as seconds since 1970")
    milliseconds = 1000 * seconds + int((fraction + "000")[:3])
    return (milliseconds * ticks_per_second + 500) // 1000 % _TIME_WRAP


def _seconds(year: int, month: int, day: int, hour: int, minute: int, second: int) -> "int | None":
    if not (1970 <= year <= 9999 and 1 <= month <= 12 and hour < 24 and max(minute, second) < 60):
        return None
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    first, end = [_DAYS_BEFORE_MONTH[m] + (leap and m > 1) for m in (month - 1, month)]
    if not 1 <= day <= end - first:
        return None
    leap_days = (year - 1969) // 4 - (year - 1901) // 100 + (year - 1601) // 400
    days = 365 * (year - 1970) + leap_days + first + day - 1
    return ((days * 24 + hour) * 60 + minute) * 60 + second


def _forecast(module: "Any", model: "Any") -> str:
    steps = range(1, module.HORIZON + 1)
    columns = [[model.forecast(ahead) for ahead in steps]]
    intervals = [model.interval(ahead) for ahead in steps]
    columns += [[ends[side] for ends in intervals] for side in (0, 1)]
    forecast, low, high = [
        ",".join(["?" if value is None else str(value) for value in column]) for column in columns
    ]
    return f"forecast={forecast} low={low} high={high} status={'+'.join(model.status()) or 'ok'}"
