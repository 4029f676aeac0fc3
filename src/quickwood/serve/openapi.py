"""The OpenAPI description of the JSON route, from the models as they are now.

Generators describe routes that are declared in code, and these change with each model that is loaded.
"""

from typing import Any
from urllib.parse import quote

from quickwood.serve.columns import holds_text
from quickwood.serve.served import Served
from quickwood.serve.service import Service

MOST_EXAMPLES = 20
JSON_TYPES = {"b": "boolean", "i": "integer", "u": "integer", "f": ["number", "null"], "O": "string"}
MEANINGS = {
    "prediction": "The predicted value, or a classifier's label.",
    "probabilities": "A probability for each class.",
    "score": "An outlier detector's score. The lower, the more abnormal.",
    "raw": "The score before the output function.",
    "salient_features": "How often each feature is tested on the row's paths.",
    "explanation": "The SHAP value of each feature. With the base, they add up to the raw score.",
}
REFUSALS = {
    "400": "The records do not fit the model.",
    "401": "The token is missing or wrong.",
    "413": "The request is past a limit.",
    "503": "The model is loading, or the queue is full.",
}


def describe(service: Service) -> dict[str, Any]:
    paths = {
        f"/models/{quote(name, safe='')}/predict": {"post": _operation(served)}
        for name, served in sorted(service.models.items())
    }
    info = {"title": "quickwood", "version": service.about["version"]}
    document: dict[str, Any] = {"openapi": "3.1.0", "info": info, "paths": paths}
    if service.settings.token:
        document["components"] = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
        document["security"] = [{"token": []}]
    return document


def _operation(served: Served) -> dict[str, Any]:
    record, example = _record(served)
    outputs = {"type": "array", "items": {"enum": list(served.empty)}, "default": served.usual_outputs}
    error = {"type": "object", "properties": {"error": {"type": "string"}}}
    responses = {"200": {"description": "A result for each record.", **_json(_one_or_many(_result(served)))}}
    return {
        "summary": served.name,
        "description": f"{served.forest.origin}; {served.forest.n_trees:,} trees.",
        "parameters": [{"name": "outputs", "in": "query", "explode": False, "schema": outputs}],
        "requestBody": {"required": True, **_json(_one_or_many(record), example=example)},
        "responses": responses
        | {code: {"description": text, **_json(error)} for code, text in REFUSALS.items()},
    }


def _json(schema: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema, **more}}}


def _one_or_many(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}


def _record(served: Served) -> tuple[dict[str, Any], Any]:
    """Return a record's schema, and an example."""
    if (schema := served.columns.schema) is None:
        return {"type": "object"}, {}
    if served.columns.takes_documents:
        return {"type": "string"}, "some text"
    cells, example = [], []
    for column in range(schema.n_columns):
        known = schema.encoding.categories.get(column)
        is_text = bool(known and holds_text(known))
        values = list(known.values[:MOST_EXAMPLES]) if known and not known.hashed else []
        kinds = ["string", "number", "boolean", "null"][0 if is_text else 1 :]
        cells.append({"type": kinds, **({"examples": values} if values else {})})
        example.append(values[0] if values else "text" if is_text else 0)
    if (names := schema.names) is None:
        return {"type": "array", "prefixItems": cells, "minItems": len(cells), "items": False}, example
    record = {"type": "object", "properties": dict(zip(names, cells, strict=True)), "required": names}
    return record, dict(zip(names, example, strict=True))


def _result(served: Served) -> dict[str, Any]:
    properties = {}
    for kind, empty in served.empty.items():
        value: dict[str, Any] = {"type": JSON_TYPES[empty.dtype.kind]}
        for size in empty.shape[1 + (kind == "explanation") :]:
            value = {"type": "array", "items": value, "minItems": size, "maxItems": size}
        if kind == "explanation":
            values = {"type": "object", "additionalProperties": value}
            value = {"type": "object", "properties": {"base": value, "values": values}}
        properties[kind] = value | {"description": MEANINGS[kind]}
    labels = served.forest.link.labels
    if labels and len(labels.classes) == 1 and "probabilities" in properties:
        properties["probabilities"]["description"] += f" In order: {', '.join(map(str, labels.classes[0]))}."
    return {"type": "object", "properties": properties}
