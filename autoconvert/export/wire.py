"""The protobuf messages of a computation. Their field numbers are TensorFlow Federated's."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "string": _Field.TYPE_STRING,
    "bytes": _Field.TYPE_BYTES,
    "bool": _Field.TYPE_BOOL,
    "int32": _Field.TYPE_INT32,
    "int64": _Field.TYPE_INT64,
}
#: Each field is its name, number and type. A star marks a repeated one.
_MESSAGES = {
    "Computation": [("type", 1, "Type"), ("tensorflow", 2, "TensorFlow")],
    "Type": [
        ("function", 1, "FunctionType"), ("struct", 2, "StructType"), ("tensor", 4, "TensorType"),
        ("sequence", 3, "bytes"), ("abstract", 5, "bytes"), ("placement", 6, "bytes"), ("federated", 7, "bytes"),
    ],
    "FunctionType": [("parameter", 1, "Type"), ("result", 2, "Type")],
    "StructType": [("element", 1, "*Element")],
    "Element": [("name", 1, "string"), ("value", 2, "Type")],
    "TensorType": [("dtype", 1, "int32"), ("dims", 2, "*int64"), ("unknown_rank", 3, "bool")],
    "TensorFlow": [
        ("graph_def", 1, "Any"), ("parameter", 2, "Binding"), ("result", 3, "Binding"), ("initialize_op", 4, "string"),
        ("session_token_tensor_name", 6, "string"),
    ],
    "Any": [("type_url", 1, "string"), ("value", 2, "bytes")],
    "Binding": [("struct", 1, "StructBinding"), ("tensor", 2, "TensorBinding")],
    "StructBinding": [("element", 1, "*Binding")],
    "TensorBinding": [("tensor_name", 1, "string")],
}  # fmt: skip
_ONE_OF = ("Type", "Binding")
GRAPH_TYPE_URL = "type.googleapis.com/tensorflow.GraphDef"


def _computation_class() -> type:
    file = descriptor_pb2.FileDescriptorProto(name="computation.proto", package="autoconvert", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name, oneof_decl=[{"name": "kind"}] * (name in _ONE_OF))
        for field_name, number, spelling in fields:
            kind = spelling.lstrip("*")
            message.field.add(
                name=field_name,
                number=number,
                label=_Field.LABEL_REPEATED if spelling != kind else _Field.LABEL_OPTIONAL,
                type=_SCALARS.get(kind, _Field.TYPE_MESSAGE),
                type_name=None if kind in _SCALARS else f".autoconvert.{kind}",
                oneof_index=0 if name in _ONE_OF else None,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("autoconvert.Computation"))


Message = _computation_class()
