"""Reading data for a trained model the way its training log was read."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hdcast.logs import Log, Request, read_log, stream_log
from hdcast.model import Model
from hdcast.progress import Progress


def read_for(model: Model, data: Any, overrides: dict[str, Any], need_target: bool) -> Log:
    return read_log(data, _request(model, overrides, need_target))


def stream_for(
    model: Model, data: Any, overrides: dict[str, Any], audit: Progress
) -> Iterator[Log]:
    """The log in parts. The audit follows the last, as it covers them all."""
    log = None
    for part in stream_log(data, _request(model, overrides, need_target=False)):
        if log is None and not part.has_target:
            audit(f"there is no column {model.target!r} (see --target): predicting without it")
        yield (log := part)
    if log is not None:
        audit("\n".join(log.audit))


def _request(model: Model, overrides: dict[str, Any], need_target: bool) -> Request:
    stored = Request(**model.reading)
    # A target that the user names now is certainly meant to be there.
    request = replace(
        stored, **overrides, target_optional=not need_target and "target" not in overrides
    )
    return replace(request, missing=tuple(dict.fromkeys(stored.missing + request.missing)))
