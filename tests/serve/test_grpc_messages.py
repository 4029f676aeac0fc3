from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc
from tritonclient.grpc import service_pb2

from quickwood.serve import grpc_messages
from quickwood.serve.grpc_messages import MESSAGES, SERVICE

FOLDER = Path(grpc_messages.__file__).parent


def test_the_descriptor_set_is_current(tmp_path):
    arguments = [f"--proto_path={FOLDER}", f"--descriptor_set_out={tmp_path / 'new'}", "open_inference.proto"]
    assert protoc.main(["protoc", *arguments]) == 0
    new, packaged = (
        FileDescriptorSet.FromString(path.read_bytes())
        for path in (tmp_path / "new", FOLDER / "open_inference.binpb")
    )
    assert packaged == new, "run `make proto`"


def fields_of(message):
    return {
        field.name: (
            field.number,
            field.type,
            field.is_repeated,
            field.containing_oneof and field.containing_oneof.name,
            field.message_type and (field.message_type.full_name, fields_of(field.message_type)),
        )
        for field in message.fields
    }


@pytest.mark.parametrize("name", sorted(MESSAGES.keys() - {"RequestOutline"}))
def test_a_message_is_that_of_tritons_client_in_another_pool(name):
    ours, theirs = MESSAGES[name].DESCRIPTOR, getattr(service_pb2, name).DESCRIPTOR
    assert (ours.full_name, fields_of(ours)) == (theirs.full_name, fields_of(theirs))
    assert ours.file.pool is not theirs.file.pool


def test_the_methods_are_those_of_tritons_client():
    def methods_of(file):
        service = file.pool.FindServiceByName(SERVICE)
        return {(it.name, it.input_type.full_name, it.output_type.full_name) for it in service.methods}

    ours = methods_of(MESSAGES["ModelInferRequest"].DESCRIPTOR.file)
    assert len(ours) == 6
    assert ours < methods_of(service_pb2.DESCRIPTOR)
