"""The Open Inference Protocol's gRPC messages, built in a pool of their own.

Generated code would register the package `inference` for the whole process, where a client's copy may be.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "inference.GRPCInferenceService"

# Fields are numbered from 1. A star means repeated. On the wire, a map is a repeated key and value.
MESSAGES = {
    "Flag": "bool value",
    "Model": "string name, string version",
    "Server": "string name, string version, string* extensions",
    "TensorMetadata": "string name, string datatype, int64* shape",
    "ModelMetadata": (
        "string name, string* versions, string platform, TensorMetadata* inputs, TensorMetadata* outputs"
    ),
    "Parameter": "string key, bytes value",
    "Contents": (
        "bool* bool_contents, int32* int_contents, int64* int64_contents, uint32* uint_contents, "
        "uint64* uint64_contents, float* fp32_contents, double* fp64_contents, bytes* bytes_contents"
    ),
    "Tensor": "string name, string datatype, int64* shape, Parameter* parameters, Contents contents",
    "Wanted": "string name, Parameter* parameters",
    "Request": (
        "string model_name, string model_version, string id, Parameter* parameters, Tensor* inputs, "
        "Wanted* outputs, bytes* raw_input_contents"
    ),
    # A request, with its tensors' values left undecoded.
    "Outline": "string model_name, string model_version, string id, Parameter* parameters, Undecoded* inputs",
    "Undecoded": "string name, string datatype, int64* shape, Parameter* parameters, bytes contents",
    "Response": (
        "string model_name, string model_version, string id, Parameter* parameters, Tensor* outputs, "
        "bytes* raw_output_contents"
    ),
}
# Where a tensor's values are, if they are not raw. FP16 is only ever raw.
CONTENTS = {
    "BOOL": "bool_contents",
    **dict.fromkeys(["INT8", "INT16", "INT32"], "int_contents"),
    "INT64": "int64_contents",
    **dict.fromkeys(["UINT8", "UINT16", "UINT32"], "uint_contents"),
    "UINT64": "uint64_contents",
    "FP32": "fp32_contents",
    "FP64": "fp64_contents",
    "BYTES": "bytes_contents",
}


def _build() -> dict[str, Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="inference.proto", syntax="proto3")
    for title, fields in MESSAGES.items():
        message = file.message_type.add(name=title)
        for number, (spelled, name) in enumerate(map(str.split, fields.split(",")), 1):
            kind = spelled.removesuffix("*")
            label = kinds.LABEL_OPTIONAL if kind == spelled else kinds.LABEL_REPEATED
            field = message.field.add(name=name, number=number, label=label)
            if kind in MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {title: message_factory.GetMessageClass(pool.FindMessageTypeByName(title)) for title in MESSAGES}


CLASSES = _build()
