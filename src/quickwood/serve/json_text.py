"""JSON in and out, in steps short enough that other requests are served meanwhile."""

import codecs
import json
import math
from typing import Any

from quickwood.errors import InputError
from quickwood.forest.arrays import Array
from quickwood.serve.json_outline import depths_of_commas
from quickwood.serve.settings import MOST_NESTING
from quickwood.serve.tensors import SLICE, spans

UNBROKEN_BYTES = 2**17
# The parser is in C, and lets another thread run only while it is in a Python function.
YIELDING: dict[str, Any] = {
    "parse_float": lambda text: float(text),
    "parse_int": lambda text: int(text),
    "object_hook": lambda found: found,
}

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def loads(body: bytes) -> Any:
    if body.count(b"[") + body.count(b"{") > MOST_NESTING:
        for _ in depths_of_commas(body):  # It refuses deep nesting.
            pass
    try:
        text = body.removeprefix(codecs.BOM_UTF8).decode()
        return json.loads(text, **YIELDING) if len(body) > UNBROKEN_BYTES else json.loads(text)
    except ValueError as error:
        raise InputError(f"the request is not JSON in UTF-8: {error}") from None


def dumps(value: Any) -> str:
    try:
        return _encode(value)
    except ValueError:
        return _encode(_finite(value))


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_finite(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def dump_flat(values: Array) -> str:
    flat = values.ravel()
    if len(flat) <= SLICE:
        return dumps(flat.tolist())
    return joined([dumps(flat[span].tolist()) for span in spans(len(flat))])


def joined(lists: list[str]) -> str:
    return f"[{','.join(text[1:-1] for text in lists)}]"
