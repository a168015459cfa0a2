"""`tape.gradient` sees a staged block as one op, where eagerly it sees just the ops that ran."""

import types
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..base import tf_private
from ..base.errors import ConversionError, rejected
from ..base.predicates import is_variable
from ..base.tf_private import Operation, SymbolicTensor, Tensor
from ..base.values import Choice, Selector, choice_of
from ..boundary.library_calls import call_library
from ..graphs import ordering
from ..graphs.dataflow import certainly_upstream, is_gathered_in_block, picks_an_item, upstream
from ..staging.checks import fail_unless
from ..state.tracer import active
from .replacements import replaces

#: Using a gradient that may be None costs a branch, so each further condition doubles the code that uses them all.
_MOST_CONDITIONS = 3
#: The branches that must be taken: all of the conditions in any one of the sets. A condition is an `If` and an arm.
Paths = frozenset[frozenset[tuple[Operation, bool]]]
_ALWAYS: Paths = frozenset([frozenset()])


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
        if inner.op.inputs and inner.name in upstream(others):
            raise ConversionError(
                "This gradient is with respect to a tensor that a staged branch or loop both made and used.",
                "hidden-gradient",
                "take the gradient inside that block, or use the tensor only after the block has ended.",
            )


def _paths(targets: list[Tensor]) -> dict[str, Paths]:
    """For each tensor of the targets' graph, by name, the paths on which they may depend on it."""
    paths = {target.name: _ALWAYS for target in targets}
    for op in reversed(ordering.program_order(targets[0].graph)):
        reached = {output.value_index: paths[output.name] for output in op.outputs if output.name in paths}
        if not reached or tf_private.stops_gradient(op):
            continue
        arms = tf_private.subgraphs(op) if op.type.endswith("If") else []
        flows = [(operand, frozenset().union(*reached.values())) for operand in op.inputs] if not arms else []
        for arm, is_true in zip(arms, (True, False), strict=False):
            for position, known in reached.items():
                inside = upstream([arm.outputs[position]])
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


def _none_gradient() -> ConversionError:
    cause = "A gradient is all zeros on this path, where eagerly it may be None."
    return ConversionError(cause, "hidden-gradient", "pass `unconnected_gradients='zero'`.")


def _require_one_input(source: object) -> None:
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
        (tracer.hints.captured if is_captured else tracer.hints.shared).learn(id(value))


def _gradient(
    gradient: Callable[..., object], target: object, sources: object, *args: object, **kwargs: object
) -> object:
    """Call `gradient`, and give None for a source on the paths where the target does not depend on it."""
    graph = tf_private.default_graph()
    if Choice in map(type, tf.nest.flatten(sources)):
        return _for_all_options(lambda options: gradient(target, options, *args, **kwargs), sources)
    for source in tf.nest.flatten(sources):
        _require_one_input(source)
    targets = [tensor for tensor in tf.nest.flatten(target) if type(tensor) is SymbolicTensor and tensor.graph is graph]
    if not (targets and _has_blocks()):
        return gradient(target, sources, *args, **kwargs)
    reached = upstream(targets)
    for source in tf.nest.flatten(sources):
        if type(source) is SymbolicTensor and source.graph is graph:
            _check_visible(source, reached)
    paths, certain = _paths(targets), certainly_upstream(targets)
    captured = {id(outer): inner for outer, inner in graph.captures}
    tensors = [_in_graph(source, captured) for source in tf.nest.flatten(sources)]
    gathered = [tensor is not None and is_gathered_in_block(tensor) for tensor in tensors]
    gradients = gradient(target, sources, *args, **kwargs)
    unconnected = tf.UnconnectedGradients(args[1] if args[1:] else kwargs.get("unconnected_gradients", "none"))
    if not active().can_write_back() or type(gradients) is Choice:
        return gradients
    values = tf.nest.flatten(gradients)
    if active().is_closed and any(map(_has_become_dense, gathered, values)):
        cause = "This gradient is sparse, but a staged branch or loop would make it dense."
        raise ConversionError(cause, "hidden-gradient", "gather the rows before the block.", is_final=True)
    if unconnected is tf.UnconnectedGradients.ZERO:
        return gradients
    needs = [_ALWAYS if tensor is None else paths.get(tensor.name, _ALWAYS) for tensor in tensors]
    conditions = [known for known in dict.fromkeys(needs) if known != _ALWAYS]
    tests = {known: _holds(known) for known in conditions} if len(conditions) <= _MOST_CONDITIONS else {}
    selectors = {known: Selector(tf.cast(test, tf.int32)) for known, test in tests.items()}
    active().tapes.selectors.update(selectors.values())
    for at, (tensor, known, value) in enumerate(zip(tensors, needs, values, strict=True)):
        if value is None or tensor is None:
            continue
        if active().is_closed and tensor.name not in (_certain_on(known, targets) if known in tests else certain):
            _check_connected(value, tests.get(known))
        values[at] = Choice(selectors[known], {0: None, 1: value}) if known in selectors else value
    return tf.nest.pack_sequence_as(gradients, values)


def _in_graph(source: Any, captured: dict[int, Tensor]) -> Tensor | None:
    tensor = getattr(source, "handle", None) if is_variable(source) else source
    return captured.get(id(tensor), tensor if type(tensor) is SymbolicTensor else None)


def _has_become_dense(is_gathered: bool, gradient: object) -> bool:
    return is_gathered and isinstance(gradient, tf.Tensor)


def _certain_on(paths: Paths, targets: list[Tensor]) -> set[str]:
    return set.intersection(*(certainly_upstream(targets, dict(path)) for path in paths))


def _check_connected(gradient: Tensor, is_expected: Tensor | None) -> None:
    """Where only the run shows whether a source was used, zeros may stand for None, and Python has to tell."""
    values = gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient
    is_used = tf.reduce_any(tf.not_equal(values, 0))
    fail_unless(is_used if is_expected is None else is_used | ~is_expected, _none_gradient())


def _jacobian(jacobian: Callable[..., object], *args: object, **kwargs: object) -> object:
    """TensorFlow cannot vectorise the gradient of some branches and loops."""
    try:
        return jacobian(*args, **kwargs)
    except ValueError as error:
        # Under two tapes, TensorFlow wraps each block in a call.
        has_calls = any(op.type in ordering.CALLS for op in tf_private.default_graph().get_operations())
        if active().is_closed and (has_calls or _has_blocks()):
            raise rejected(error) from error
        raise


def _for_all_options(gradient: Callable[[Any], Any], sources: object) -> Any:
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


def _watched_variables(watched: Callable[[], object]) -> object:
    if active().is_closed and _has_blocks():
        cause = "The variables that this tape has watched depend on a tensor condition."
        raise ConversionError(cause, "hidden-gradient", "list the variables yourself.", is_final=True)
    return watched()


def _has_blocks() -> bool:
    return any(tf_private.subgraphs(op) or picks_an_item(op) for op in tf_private.default_graph().get_operations())


def _replace(method: Callable[..., object], model: Callable[..., object]) -> None:
    """The model is given what calls the tape's own method."""

    @replaces(method)
    def call(tape: tf.GradientTape, /, *args: object, **kwargs: object) -> object:
        bound = types.MethodType(method, tape)
        return model(lambda *args, **kwargs: call_library(bound, args, kwargs), *args, **kwargs)


_replace(tf.GradientTape.gradient, _gradient)
_replace(tf.GradientTape.jacobian, _jacobian)
_replace(tf.GradientTape.batch_jacobian, _jacobian)
_replace(tf.GradientTape.watched_variables, _watched_variables)
