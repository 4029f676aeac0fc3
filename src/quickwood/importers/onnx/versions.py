"""Refuse a model that a later ONNX may mean differently: by its fields, or by its operators' versions."""

from typing import Any

from quickwood.errors import ModelError
from quickwood.forest.arrays import require
from quickwood.importers.document import require_known, unknown_field
from quickwood.importers.onnx.messages import ML_DOMAIN, Operator

# Both are as of onnx 1.24.
LATEST_OPSETS = {"": 29, ML_DOMAIN: 5}
NOTES = {"name", "doc_string", "metadata_props"}
FIELDS = {
    "ModelProto": NOTES
    | {"graph", "opset_import", "functions", "ir_version", "producer_name", "producer_version", "domain"}
    | {"model_version", "training_info", "configuration"},
    "GraphProto": NOTES
    | {"node", "input", "output", "initializer", "sparse_initializer", "value_info"}
    | {"quantization_annotation"},
    "NodeProto": NOTES | {"op_type", "domain", "input", "output", "attribute", "device_configurations"},
    "AttributeProto": NOTES | {"type", "f", "i", "s", "t", "floats", "ints", "strings"},
}


def check_versions(model: Any, operators: list[Operator]) -> None:
    _check_fields(model, "the model")
    _check_fields(model.graph, "the graph")
    opsets = {_domain_of(opset): opset.version for opset in model.opset_import}
    redefined = {(_domain_of(function), function.name) for function in model.functions}
    for operator in operators:
        _check_fields(operator.node, f"the operator {operator.name}")
        for attribute in operator.node.attribute:
            _check_fields(attribute, f"the attribute {attribute.name!r} of the operator {operator.name}")
        domain = _domain_of(operator.node)
        operator.require((domain, operator.name) not in redefined, "is redefined by a function of the model")
        operator.opset = opsets.get(domain, 0)
        if operator.opset > LATEST_OPSETS[domain]:
            _require_unchanged(operator.name, domain, operator.opset)


def _domain_of(message: Any) -> str:
    return "" if message.domain == "ai.onnx" else str(message.domain)


def _check_fields(message: Any, owner: str) -> None:
    from google.protobuf.unknown_fields import UnknownFieldSet

    # Some writers give every optional field, and leave those empty that they do not use.
    given = (field.name for field, value in message.ListFields() if value != "" and not _is_blank(value))
    require_known(given, FIELDS[type(message).__name__], owner)
    if len(unknown := UnknownFieldSet(message)):  # The installed onnx package has no name for it either.
        raise unknown_field(f"number {unknown[0].field_number}", owner)


def _is_blank(value: Any) -> bool:
    return hasattr(value, "ByteSize") and not value.ListFields()


def _require_unchanged(name: str, domain: str, opset: int) -> None:
    """Most opsets change few operators, and an onnx package that is new enough tells which."""
    from onnx import defs

    schemas = [schema for schema in defs.get_all_schemas_with_history() if schema.domain == domain]
    latest = LATEST_OPSETS[domain]
    refusal = (
        f"the operator {name} is of opset {opset}, and quickwood knows it only up to opset {latest}; "
        f"convert the model with a target_opset of at most {latest}, or upgrade quickwood and onnx"
    )
    require(any(schema.since_version >= opset for schema in schemas), refusal)
    if any(schema.name == name and latest < schema.since_version <= opset for schema in schemas):
        raise ModelError(refusal)
