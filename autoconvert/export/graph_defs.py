"""Reads and rewrites serialised graphs, which may come from a stranger."""

import graphlib
import hashlib
import re
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from ..operators.base import tf_private

GraphDef = tf.compat.v1.GraphDef
#: Ops that reach files, the network or Python, or that hide a graph, whether or not TensorFlow calls them stateful.
_REACHING = re.compile(
    r"^_|PyFunc|File|^(Save|Restore|Load|Merge\w*Checkpoint)|Reader|Writer|Summary|Snapshot\w|Debug\w*(Identity|Numeric|NanCount)|^Copy"
    r"|Send|Recv|Rpc|Remote|Collective|Nccl|TPU|^Xla|Abort|ImmutableConst|Vocab|DataService|^Register|Serialize(Iterator)"
    r"|Deserialize(Iterator)|DatasetFromGraph|DatasetTo|(Record|TextLine|CSV|Sql|LMDB|Cache|Generator|Sleep)Dataset|RecordInput|Sync"
)
#: Every other stateful op is refused too, so that a new one is not trusted by mistake.
_CONTAINED = re.compile(
    r"Variable|^Var|^Resource|^Assign|^Scatter|Random|^Rng|^Stateful|Normal$|^Multinomial$|^(If|While|Case|Assert|Print|PrintV2)$"
    r"|^CheckNumerics|Table|^TensorArray|^Stack|Iterator|^(Tensor|TensorSlice|Range|Shuffle|Reduce)Dataset|SeedGenerator|^Timestamp$|^Dummy"
)


def all_nodes(graph: tf.compat.v1.GraphDef) -> Iterator[Any]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def check_contained(graph: tf.compat.v1.GraphDef) -> None:
    """Raise `ValueError` if any op, in nested functions too, could reach outside the process's memory."""
    functions = {function.signature.name for function in graph.library.function}
    for node in all_nodes(graph):
        # An attribute can name an op as well as a function.
        for kind in _names_called(node):
            definition = tf_private.op_definition(kind)
            if definition is None and kind in functions:
                continue
            if definition is None:
                raise ValueError(f"The graph uses the unknown op {kind!r}.")
            prints_to_file = kind == "PrintV2" and (node.op != kind or node.attr["output_stream"].s.startswith(b"file"))
            if prints_to_file or _REACHING.search(kind) or (definition.is_stateful and not _CONTAINED.search(kind)):
                raise ValueError(
                    f"The graph uses the op {kind}, which may touch files, the network or Python. "
                    "Pass `trusted=True` if you trust the source of these bytes."
                )
        node.device = ""


def check_no_recursion(graph: tf.compat.v1.GraphDef) -> None:
    """Raise `ValueError` if a function calls itself, directly or not. TensorFlow would run out of stack."""
    calls = {
        function.signature.name: {name for node in function.node_def for name in _names_called(node)}
        for function in graph.library.function
    }
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        raise ValueError(
            f"The computation's graph is malformed: the function {error.args[1][0]!r} calls itself."
        ) from None


def _names_called(node: tf.compat.v1.NodeDef) -> list[str]:
    return [node.op, *(function.name for function in _functions_named(node))]


def with_own_resources(graph: tf.compat.v1.GraphDef) -> tf.compat.v1.GraphDef:
    """A copy that shares no variable or table with any other."""
    copy, suffix = GraphDef.FromString(graph.SerializeToString()), uuid.uuid4().hex.encode()
    _rename_functions(copy)
    in_functions = [
        node for function in copy.library.function for node in function.node_def if "shared_name" in node.attr
    ]
    for node in copy.node:
        if "shared_name" in node.attr or node.op == "VarHandleOp":
            _rename(node, suffix)
    # A function keeps its name, so it must keep its body: a graph cannot hold two that differ.
    shared = {node.attr["shared_name"].s for node in in_functions}
    for node, original in zip(copy.node, graph.node, strict=True):
        if "shared_name" in original.attr and original.attr["shared_name"].s in shared - {b""}:
            node.attr["shared_name"].s = original.attr["shared_name"].s
    return copy


def _rename_functions(graph: tf.compat.v1.GraphDef) -> None:
    """Name the functions after their text, so that they clash with no others in a graph or in the process."""
    suffix = hashlib.sha256(graph.library.SerializeToString(deterministic=True)).hexdigest()[:12]
    names = {function.signature.name: f"{function.signature.name}_{suffix}" for function in graph.library.function}
    for function in graph.library.function:
        function.signature.name = names[function.signature.name]
    for node in all_nodes(graph):
        node.op = names.get(node.op, node.op)
        for function in _functions_named(node):
            function.name = names.get(function.name, function.name)
    del graph.library.gradient[:]


def _functions_named(node: tf.compat.v1.NodeDef) -> list[Any]:
    return [function for value in node.attr.values() for function in (value.func, *value.list.func) if function.name]


def _rename(node: tf.compat.v1.NodeDef, suffix: bytes) -> None:
    name = node.attr["shared_name"].s
    if name != tf_private.ANONYMOUS.encode():
        node.attr["shared_name"].s = (name or node.name.encode()) + b"_" + suffix


def node_name(reference: str) -> str:
    return reference.lstrip("^").partition(":")[0]


def part_of(graph: tf.compat.v1.GraphDef, wanted: Iterable[str]) -> tf.compat.v1.GraphDef:
    """The nodes that the wanted tensors and ops depend on."""
    nodes, kept, pending = {node.name: node for node in graph.node}, set(), list(map(node_name, wanted))
    while pending:
        if (name := pending.pop()) not in kept:
            kept.add(name)
            colocated = nodes[name].attr["_class"].list.s if "_class" in nodes[name].attr else ()
            pending += [
                *map(node_name, nodes[name].input),
                *(group.decode().removeprefix("loc:@") for group in colocated),
            ]
    return GraphDef(
        node=[node for node in graph.node if node.name in kept], library=graph.library, versions=graph.versions
    )
