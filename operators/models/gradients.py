"""`tape.gradient` sees a staged block as one op, where eagerly it sees just the ops that ran."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from ..base import tf_private
from ..base.errors import ConversionError
from ..base.tf_private import Operation, SymbolicTensor, Tensor
from ..base.values import Choice, Selector, choice_of, is_variable
from ..graphs import ordering
from ..staging.checks import fail_unless
from ..state.tracer import active

_NO_GRADIENT = frozenset(["StopGradient", "Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"])
#: Using a gradient that may be None costs a branch, so each further condition doubles the code that uses them all.
_MOST_CONDITIONS = 3
#: The branches that must be taken: all of the conditions in any one of the sets. A condition is an `If` and an arm.
Paths = frozenset[frozenset[tuple[Operation, bool]]]
_ALWAYS: Paths = frozenset([frozenset()])


def _upstream(tensors: Iterable[Tensor], skips_loops: bool = False) -> set[str]:
    """The names of the tensors that a gradient can flow to from these, or could if no loop ran an iteration."""
    found, pending = set(), list(tensors)
    while pending:
        if (tensor := pending.pop()).name not in found:
            found.add(tensor.name)
            op = tensor.op
            operands = [op.inputs[tensor.value_index]] if skips_loops and op.type in ordering.LOOPS else op.inputs
            pending += [] if op.type in _NO_GRADIENT else filter(tf_private.has_gradient, operands)
    return found


def _check_visible(source: Tensor, reached: set[str]) -> None:
    op = source.op
    graphs = tf_private.subgraphs(op)
    for graph in graphs[1:] if op.type.endswith("While") else graphs:
        inner = ordering.source(graph.outputs[source.value_index])
        others = [
            graph.outputs[output.value_index]
            for output in op.outputs
            if output.name in reached and output.name != source.name
        ]
        if inner.op.inputs and inner.name in _upstream(others):
            raise ConversionError(
                "This gradient is with respect to a tensor that a staged branch or loop both made and used.",
                "hidden-gradient",
                "take the gradient inside that block, or use the tensor only after the block has ended.",
            )


def _paths(targets: list[Tensor]) -> dict[str, Paths]:
    """For each tensor of the targets' graph, by name, the paths on which they depend on it."""
    paths = {target.name: _ALWAYS for target in targets}
    for op in reversed(ordering.program_order(targets[0].graph)):
        reached = {output.value_index: paths[output.name] for output in op.outputs if output.name in paths}
        if not reached or op.type in _NO_GRADIENT:
            continue
        arms = tf_private.subgraphs(op) if op.type.endswith("If") else []
        flows = [(operand, frozenset().union(*reached.values())) for operand in op.inputs] if not arms else []
        for arm, is_true in zip(arms, (True, False), strict=False):
            for position, known in reached.items():
                inside = _upstream([arm.outputs[position]])
                taken = frozenset(path | {(op, is_true)} for path in known)
                flows += [
                    (outer, taken)
                    for outer, inner in zip(op.inputs[1:], arm.inputs, strict=True)
                    if inner.name in inside
                ]
        for operand, known in flows:
            if tf_private.has_gradient(operand):
                paths[operand.name] = _simplified(paths.get(operand.name, frozenset()) | known)
    return paths


def _simplified(paths: Paths) -> Paths:
    """Both arms of a branch are no condition at all."""
    if len(paths) > 64:
        return _ALWAYS
    for path in paths:
        for op, arm in path:
            if (shorter := path - {(op, arm)}) | {(op, not arm)} in paths and shorter not in paths:
                return _simplified(paths | {shorter})
    return frozenset(path for path in paths if not any(other < path for other in paths))


def has_conditional_variable(targets: list[Tensor]) -> bool:
    """Whether they depend on a variable on some paths only."""
    targets = list(filter(tf_private.has_gradient, targets))
    paths = _paths(targets) if targets else {}
    handles = (tensor for tensor in targets[0].graph.inputs if tensor.dtype == tf.resource) if targets else ()
    return any(paths.get(handle.name, _ALWAYS) != _ALWAYS for handle in handles)


def _check_loops_run(targets: list[Tensor], sources: set[str]) -> None:
    """A source that only a loop's body uses has no gradient if the loop runs no iteration."""
    reached, without_iterations = _upstream(targets), _upstream(targets, skips_loops=True)
    if sources & (reached - without_iterations):
        loops = [op for op in targets[0].graph.get_operations() if op.type in ordering.LOOPS]
        for loop in (op for op in loops if any(output.name in reached for output in op.outputs)):
            fail_unless(loop.inputs[2] if loop.inputs[2].dtype == tf.bool else loop.outputs[0] > 0, _none_gradient())


def _none_gradient() -> ConversionError:
    cause = "A gradient is None on this path, where a graph would give zeros."
    return ConversionError(cause, "hidden-gradient", "pass `unconnected_gradients='zero'`.")


def _require_one_input(source: Any) -> None:
    """The gradient for a tensor that reaches the graph in two ways is the sum over both."""
    tracer = active()
    if not tracer.is_ours or type(value := tracer.arguments.original(source)) is not tf_private.EagerTensor:
        return
    captures = [*tracer.graph.external_captures, *getattr(tf_private.default_graph(), "external_captures", ())]
    alike = [tensor for tensor in captures if tensor.dtype == value.dtype and tensor.shape == value.shape]
    alike += [source] if source is value else []
    tracer.arguments.compare_with(alike)
    passed = sum(other is value for other in tracer.arguments.values.values())
    is_captured = any(other is value for other in alike)
    if passed + is_captured > 1:
        (tracer.lessons.captured if is_captured else tracer.lessons.shared).learn(id(value))


def tape_gradient(gradient: Callable[..., Any], target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
    """Call `gradient`, and give None for a source on the paths where the target does not depend on it."""
    graph = tf_private.default_graph()
    if Choice in map(type, tf.nest.flatten(sources)):
        return _for_all_options(lambda options: gradient(target, options, *args, **kwargs), sources)
    for source in tf.nest.flatten(sources):
        _require_one_input(source)
    targets = [tensor for tensor in tf.nest.flatten(target) if type(tensor) is SymbolicTensor and tensor.graph is graph]
    if not (targets and any(map(tf_private.subgraphs, graph.get_operations()))):
        return gradient(target, sources, *args, **kwargs)
    reached = _upstream(targets)
    for source in tf.nest.flatten(sources):
        if type(source) is SymbolicTensor and source.graph is graph:
            _check_visible(source, reached)
    paths = _paths(targets)
    gradients = gradient(target, sources, *args, **kwargs)
    unconnected = tf.UnconnectedGradients(args[1] if args[1:] else kwargs.get("unconnected_gradients", "none"))
    if not active().can_write_back() or unconnected is tf.UnconnectedGradients.ZERO or type(gradients) is Choice:
        return gradients
    captured = {id(outer): inner.name for outer, inner in graph.captures}

    def name_of(source: Any) -> str:
        tensor: Any = getattr(source, "handle", None) if is_variable(source) else source
        return captured.get(id(tensor)) or (tensor.name if type(tensor) is SymbolicTensor else "")

    needs = [paths.get(name_of(source), _ALWAYS) for source in tf.nest.flatten(sources)]
    conditions = [known for known in dict.fromkeys(needs) if known != _ALWAYS]
    if active().can_break:
        _check_loops_run(targets, set(map(name_of, tf.nest.flatten(sources))))
        for known in conditions if len(conditions) > _MOST_CONDITIONS else ():
            fail_unless(_holds(known), _none_gradient())
    if not 0 < len(conditions) <= _MOST_CONDITIONS:
        return gradients
    selectors = {known: Selector(tf.cast(_holds(known), tf.int32)) for known in conditions}
    active().gradient_selectors.update(selectors.values())
    results = [
        Choice(selectors[known], {0: None, 1: value}) if value is not None and known in selectors else value
        for value, known in zip(tf.nest.flatten(gradients), needs, strict=True)
    ]
    return tf.nest.pack_sequence_as(gradients, results)


def _for_all_options(gradient: Callable[[Any], Any], sources: Any) -> Any:
    """A tape is used once, though a source may be a variable on one path and its updated value on another."""
    flat = tf.nest.flatten(sources)
    gradients = gradient([dict(source.options) if type(source) is Choice else source for source in flat])
    pairs = zip(flat, gradients, strict=True)
    chosen = [choice_of(source.selector, value) if type(source) is Choice else value for source, value in pairs]
    return tf.nest.pack_sequence_as(sources, chosen)


def _holds(paths: Paths) -> Tensor:
    return tf.reduce_any(
        [tf.reduce_all([op.inputs[0] if arm else ~op.inputs[0] for op, arm in path]) for path in paths]
    )
