"""The functions of TensorFlow that need more than tensors in place of our stand-ins."""

import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import streams
from ..base import tf_private
from ..base.errors import ConversionError, needs_value
from ..base.locations import Location, user_location
from ..base.predicates import has_graph_tensors, has_staged_items, is_symbolic, is_tensor
from ..base.tf_private import Tensor
from ..base.values import Staged, StagedScalar
from ..boundary.library_calls import call_library
from ..boundary.policy import admit
from ..boundary.tensor_calls import convert_to_tensor, has_stand_ins
from ..conditionals import Thunk, not_
from ..datatypes import lists
from ..datatypes.shapes import shape_of
from ..datatypes.truth import truth
from ..graphs.ordering import draws_random_numbers
from ..staging.branches import branch, raise_if
from ..staging.checks import fail_unless
from ..staging.loops import set_loop_options
from ..state import heap
from ..state.tracer import active
from .replacements import Model, replaces

replaces(tf.autograph.experimental.set_loop_options)(set_loop_options)


@replaces(tf.autograph.to_graph)
def _to_graph(entity: object, *options: object, **named_options: object) -> object:
    return active().scopes[-1].callback(entity)


@replaces(tf.get_static_value)
def _static_value(tensor: Tensor, partial: bool = False) -> object:
    """Eagerly every value is known. A library has another path for one that is not."""
    tracer, value = active(), tf.get_static_value(tensor, partial) if not isinstance(tensor, Staged) else None
    is_unknown = value is None and (isinstance(tensor, Staged) or is_symbolic(tensor))
    if is_unknown and tracer.is_closed and tracer.can_write_back() and not tracer.is_in_library_code():
        raise needs_value("a tensor's value")
    return value


def _constant_table(kind: type) -> Callable[..., object]:
    def make(*args: object, **kwargs: object) -> Any:
        """A table whose contents are constants is made once, as a variable is."""
        tracer = active()
        if (
            tracer.can_break
            or not tracer.is_ours
            or any(map(has_graph_tensors, heap.explore([args, kwargs], {}).values()))
        ):
            return call_library(kind, args, kwargs)
        with tf.init_scope(), tracer.trusting():
            made = kind(*args, **kwargs)
        tracer.created.variables += [made] * (kind is not tf.lookup.KeyValueTensorInitializer)
        return made

    return make


for _kind in (tf.lookup.StaticHashTable, tf.lookup.StaticVocabularyTable, tf.lookup.KeyValueTensorInitializer):
    replaces(_kind)(_constant_table(_kind))


@replaces(tf.cond)
def _cond(pred: object, true_fn: object = None, false_fn: object = None, name: str | None = None) -> object:
    tracer = active()
    if not tf_private.orders_stateful_ops(tracer.graph):
        return call_library(tf.cond, (pred, true_fn, false_fn, name), {})
    return branch(truth(pred), tracer.call(true_fn), tracer.call(false_fn))


def _first_that_holds(cases: list[tuple[object, Thunk]], default: Thunk) -> object:
    if not cases:
        return active().call(default)()
    (test, then), *rest = cases
    return branch(truth(test), active().call(then), lambda: _first_that_holds(rest, default))


@replaces(tf.case)
def _case(pred_fn_pairs: object, default: Thunk | None = None, exclusive: bool = False, **options: object) -> object:
    """Eagerly the chosen function's result is passed on as it is, and so may be any Python value."""
    if exclusive or default is None or not active().is_closed or not isinstance(pred_fn_pairs, (list, tuple)):
        return call_library(tf.case, (pred_fn_pairs, default, exclusive), options)
    return _first_that_holds(streams.collect(pred_fn_pairs), default)


@replaces(tf.switch_case)
def _switch_case(branch_index: Any, branch_fns: Any, default: Thunk | None = None, name: str = "switch_case") -> object:
    active().read_whole(branch_fns)
    pairs = branch_fns.items() if isinstance(branch_fns, dict) else branch_fns
    functions: dict[int, Thunk] = dict(pair if isinstance(pair, tuple) else (at, pair) for at, pair in enumerate(pairs))
    is_valid = functions and set(functions) == set(range(len(functions))) and is_tensor(branch_index)
    if not (is_valid and active().is_closed and branch_index.dtype == tf.int32):
        return call_library(tf.switch_case, (branch_index, branch_fns, default, name), {})
    default = default or functions.pop(len(functions) - 1)
    return _first_that_holds([(tf.equal(branch_index, at), then) for at, then in functions.items()], default)


def _shape_as_tuple(x: Any) -> object:
    """Keras would give a tensor for a size that the graph decides, where eagerly it gives an int."""
    if type(x) is tf_private.SymbolicTensor and x.shape.rank is not None and not active().is_in_library_code():
        return tuple(shape_of(x))
    return call_library(sys.modules["keras"].ops.shape, (x,), {})


# Importing TensorFlow imports Keras, unless it is told to use `tf_keras`.
if hasattr(sys.modules.get("keras"), "ops"):
    replaces(sys.modules["keras"].ops.shape)(_shape_as_tuple)


@replaces(tf.random.set_seed)
def _set_seed(seed: object) -> None:
    """TensorFlow would seed the graph alone. Seeding the process too makes the trace good for this call only."""
    tracer = active()
    is_ours = tracer.can_write_back()
    if tracer.can_break:
        admit(tracer, tf.random.set_seed)
    if isinstance(seed, Staged) or (is_ours and tf_private.default_graph() is not tracer.graph):
        raise needs_value("the seed, and whether it is set,")
    since = (
        tracer.graph.get_operations()[tracer.seeds.set_at[seed] :] if is_ours and seed in tracer.seeds.set_at else ()
    )
    if seed is not None and any(map(draws_random_numbers, since)):
        raise ConversionError(
            "One call sets the same seed twice, but a graph cannot start its random numbers again.",
            "unstageable-state",
            "use stateless random ops, or a `tf.random.Generator` and its `reset_from_seed`.",
        )
    tracer.seeds.set_at[seed] = tracer.graph.version
    tf.random.set_seed(seed)
    if is_ours:
        with tf.init_scope():
            tf.random.set_seed(seed)


def _extends(original: object) -> Callable[[Model], Model]:
    """For a model that is tried once the arguments have been read, and that returns `NotImplemented` to pass."""

    def register(model: Model) -> Model:
        replaces(original)(lambda *args, **kwargs: call_library(original, args, kwargs, model))
        return model

    return register


@_extends(tf.is_tensor)
def _is_tensor(x: object) -> bool:
    return not isinstance(x, Staged) and tf.is_tensor(active().arguments.original(x))


@_extends(tf.stack)
def _stack(values: object, axis: int = 0, name: str | None = None) -> object:
    if not has_staged_items(values):
        return NotImplemented
    tensor = lists.stacked(values)
    active().stacks[id(tensor)] = tensor, user_location()
    if active().is_in_staged_block():
        check_stack(tensor, user_location())
    return lists.move_first_axis(tensor, axis)


def check_stack(tensor: Tensor, location: Location) -> None:
    """Eagerly, no item is there to tell `tf.stack` of an empty list the dtype and the shape."""
    if active().is_closed and active().can_write_back() and (tensor.dtype, tensor.shape.rank) != (tf.float32, 1):
        fail_unless(tf.shape(tensor)[0] > 0, needs_value("an empty list, to stack it,", location))


@_extends(tf.concat)
def _concat(values: object, axis: object, name: str | None = None) -> object:
    return lists.concatenated(values, axis) if has_staged_items(values) else NotImplemented


@_extends(tf.add_n)
def _add_n(inputs: object, name: str | None = None) -> object:
    if not has_staged_items(inputs):
        return NotImplemented
    raise_if(not_(inputs), lambda: ValueError("tf.add_n needs at least one tensor."))
    return tf.reduce_sum(lists.stacked(inputs), 0)


@_extends(tf.convert_to_tensor)
def _convert(value: object, dtype: object = None, dtype_hint: object = None, name: str | None = None) -> object:
    return convert_to_tensor(value, dtype, dtype_hint) if has_stand_ins(value) else NotImplemented


@_extends(tf.constant)
def _constant(value: object, dtype: object = None, shape: object = None, name: str = "Const") -> Any:
    if not any(isinstance(leaf, Staged) or is_symbolic(leaf) for leaf in tf.nest.flatten(value)):
        return NotImplemented
    if active().can_break and tf.nest.is_nested(value) and any(map(is_symbolic, tf.nest.flatten(value))):
        raise needs_value("a list of tensors, to make a constant of it,")
    tensor = convert_to_tensor(value, dtype)
    return tensor if shape is None else tf.reshape(tensor, shape) if tensor.shape.rank else tf.fill(shape, tensor)


@_extends(tf.cast)
def _cast(x: object, dtype: object, name: str | None = None) -> Any:
    return tf.cast(x.tensor, dtype) if type(x) is StagedScalar and x.kind is int else NotImplemented


@_extends(tf.unstack)
def _unstack(value: Any, num: Any = None, axis: int = 0, name: str | None = None) -> object:
    if num is not None or axis != 0 or not is_symbolic(value) or not value.shape.rank or value.shape[0] is not None:
        return NotImplemented
    return streams.collect(value)


@_extends(tf.ragged.stack)
def _ragged(values: object, axis: int = 0, name: str | None = None) -> object:
    if has_staged_items(values) and axis != 0:
        raise lists.unsupported("`tf.ragged.stack` along another axis than the first")
    return lists.ragged(values) if has_staged_items(values) else NotImplemented


def _hidden_from_keras(activation: Any) -> Any:
    """In a graph, Keras's cross-entropy would look behind the result for its logits. Eagerly it cannot."""

    def call(*args: Any, **kwargs: Any) -> Any:
        is_plain = active().is_closed and not has_stand_ins((args, kwargs))
        result = activation(*args, **kwargs) if is_plain else NotImplemented
        return tf.identity(result) if type(result) is tf_private.SymbolicTensor else result

    return call


for _activation in (tf.nn.softmax, tf.sigmoid):
    _extends(_activation)(_hidden_from_keras(_activation))
