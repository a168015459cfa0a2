"""Keeps effects on their side of an op that can fail, which TensorFlow's own ordering does not."""

from ..base import tf_private
from ..base.tf_private import Graph, Operation

#: Stateful ops that change nothing.
_READS = frozenset(
    ["ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "VarHandleOp", "VarIsInitializedOp"]
)
#: Ops that fail for some values of their inputs, whatever the shapes.
_FALLIBLE = frozenset(
    """Assert CheckNumerics CheckNumericsV2 EnsureShape GatherV2 Gather GatherNd ResourceGather
    ResourceGatherNd ScatterNd TensorScatterAdd TensorScatterSub TensorScatterUpdate TensorScatterMax
    TensorScatterMin UnsortedSegmentSum SegmentSum SparseSoftmaxCrossEntropyWithLogits MatrixInverse
    MatrixSolve MatrixTriangularSolve StringToNumber Bincount DenseBincount IteratorGetNext OptionalGetValue
    TensorListGetItem TensorListSetItem TensorListPopBack TensorListStack TensorListGather ParseTensor
    ParseExampleV2 DecodeJpeg DecodePng DecodeImage DecodeCSV""".split()
)
_FALLIBLE_ON_INTEGERS = frozenset(["FloorDiv", "FloorMod", "Div", "Mod", "TruncateDiv", "TruncateMod", "Pow"])
BRANCHES, LOOPS = ("If", "StatelessIf"), ("While", "StatelessWhile")
CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_COMPOUND = frozenset([*BRANCHES, *LOOPS, *CALLS, "Case", "StatelessCase"])
_CHEAP = frozenset(["Const", "Placeholder", "Identity", "Shape", "Size", "Rank", "Cast", "NoOp", "ReadVariableOp"])


def _is_constant(tensor: tf_private.Tensor) -> bool:
    return tensor.op.type == "Const"


def source(tensor: tf_private.Tensor) -> tf_private.Tensor:
    """The tensor that `tensor` is a mere copy of."""
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor


def can_fail(op: Operation) -> bool:
    kind = op.type
    if kind in _CHEAP:
        return False
    if kind in _FALLIBLE or kind in _COMPOUND:
        return True
    if kind in _FALLIBLE_ON_INTEGERS and op.outputs[0].dtype.is_integer:
        return True
    if kind in ("StridedSlice", "Slice", "Reshape") and not all(map(_is_constant, op.inputs[1:])):
        return True
    return not all(tensor.shape.is_fully_defined() for tensor in op.inputs)


def changes_state(op: Operation) -> bool:
    return tf_private.is_stateful(op) and op.type not in _READS


def draws_random_numbers(op: Operation) -> bool:
    """Whether the op's kernel keeps a stream of random numbers."""
    return tf_private.is_stateful(op) and "seed2" in op.node_def.attr


def program_order(graph: Graph) -> list[Operation]:
    """The ops as they were added, except that taking a gradient gives an earlier loop new inputs."""
    ordered: dict[Operation, None] = {}

    def add(op: Operation) -> None:
        for tensor in op.inputs:
            if tensor.op not in ordered:
                add(tensor.op)
        ordered[op] = None

    for op in graph.get_operations():
        if op not in ordered:
            add(op)
    return list(ordered)


def order_effects(graph: Graph) -> None:
    """An effect waits for the fallible ops before it, and a fallible op for the effects before it.

    A check counts as an effect, so the first error in program order is the one that is raised.
    """
    # A draw does not wait, so that TensorFlow can lift a variable's initial value out of the graph.
    effects = {op for op in graph.get_operations() if changes_state(op) and not draws_random_numbers(op)}
    if not effects:
        return
    # The latest run of effects, and the fallible ops that the next effects have to wait for.
    before: list[Operation] = []
    recent: list[Operation] = []
    fallible: list[Operation] = []
    for op in program_order(graph):
        is_effect, is_fallible = op in effects, can_fail(op)
        if is_effect and fallible:
            before, recent, fallible = _joined(fallible), [], []
        waits_for = before if is_effect else []
        if is_fallible:
            recent = _joined(recent)
            waits_for = waits_for + recent
            fallible.append(op)
        if waits_for:
            tf_private.run_after(op, waits_for)
        if is_effect:
            recent = [*recent, op]


def _joined(ops: list[Operation]) -> list[Operation]:
    """One op that waits for all of `ops`, so that edges grow linearly."""
    if len(ops) < 2:
        return ops
    barrier = tf_private.add_op("NoOp", [], {}, "in_order")
    tf_private.run_after(barrier, ops)
    return [barrier]
