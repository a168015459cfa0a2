"""Every op that the optimiser may compile gives eager's answer or eager's error, on ordinary and on edge values."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_agrees, assert_same, c, raised_or_returned

from autoconvert import convert, explain
from autoconvert.operators.base.tf_private import op_definition
from autoconvert.optimiser import plan, rules, table

raw = tf.raw_ops
FLOATS = [0.5, 2.0, -1.5, 2.5, 0.0, -0.0, 1e-20, 30.0, -100.0, 3e9, 1e30, -1e30, np.inf, -np.inf, np.nan]
INTEGERS = [3, 2, -7, 1, 0, -1, 31, 32, 70, 2**31 - 1, -(2**31)]
NOT_ON_FLOATS = "BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift RightShift".split()
ON_INTEGERS = NOT_ON_FLOATS + "Abs AddV2 FloorDiv FloorMod Maximum Minimum Mul Neg Pow Sign Square Sub".split()
IRREGULAR = {
    "AddN": lambda x, y: raw.AddN(inputs=[x, y, x]),
    "Cast": lambda x, y: [tf.cast(x, dtype) for dtype in (tf.int32, tf.int64, tf.uint8, tf.bool, tf.float64)],
    "LogicalAnd": lambda x, y: (x > 0) & (y > 0),
    "LogicalOr": lambda x, y: (x > 0) | (y > 0),
    "LogicalNot": lambda x, y: ~(x > 0),
    "SelectV2": lambda x, y: tf.where(x > 1, x, y),
}


@pytest.fixture(autouse=True)
def always_speculate(compile_at_once, monkeypatch):
    monkeypatch.setattr(plan, "MOST_DEBT", np.inf)


def agree_when_compiled(function, calls):
    converted = convert(function)
    assert explain(converted, *calls[0]).compiled == "all"
    for args in calls:
        assert_same([args, raised_or_returned(function, *args)], [args, raised_or_returned(converted, *args)])


@pytest.mark.parametrize("name", sorted(table.ELEMENTWISE))
def test_elementwise(name):
    parameters = [argument.name for argument in op_definition(name).input_arg]

    def apply(x, y):
        return (
            IRREGULAR[name](x, y)
            if name in IRREGULAR
            else getattr(raw, name)(**dict(zip(parameters, (x, y), strict=False)))
        )

    for values in [FLOATS] * (name not in NOT_ON_FLOATS) + [INTEGERS] * (name in ON_INTEGERS):
        pairs = itertools.product(values, values if len(parameters) > 1 or name in IRREGULAR else values[:1])
        agree_when_compiled(apply, [(c([x]), c([y])) for x, y in pairs])


def gradient(function):
    def of(x, i):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, i)
        return y, tape.gradient(y, x)

    return of


def image(x):
    return tf.reshape(x, [1, 3, 3, 1])


def listed(x, i):
    items = [x[0]]
    for at in tf.range(i):
        items.append(items[-1] + x[at % 3])
    items[1] = items.pop()
    return tf.stack(items), len(items)


def grown(x, i):
    cache = x[:1]
    for _ in tf.range(i):
        cache = tf.concat([cache, tf.nn.softmax(tf.matmul(x[:1], cache, transpose_b=True)) @ cache], 0)
    wide = tf.transpose(cache * 2 + x[0])[None]
    return (
        wide,
        tf.reduce_mean(cache, 0),
        tf.reduce_max(cache, 1),
        tf.argmin(cache),
        tf.gather(cache, i - 1),
        tf.gather(x, tf.range(i) % 3),
    )


def array(x, i):
    items = tf.TensorArray(tf.float32, size=3, clear_after_read=False).unstack(x).write(i % 3, x[0])
    return items.read((2 - i) % 3), items.stack(), items.size()


#: Functions of a 3 by 3 matrix and an index.
OTHERS = {
    "reductions": lambda x, i: (
        [reduce(x, 1) for reduce in (tf.reduce_sum, tf.reduce_mean, tf.reduce_prod)]
        + [tf.reduce_any(x > 1), tf.reduce_all(x > 1)]
    ),
    "extremes": lambda x, i: [find(x, 1) for find in (tf.reduce_max, tf.reduce_min, tf.argmax, tf.argmin)],
    "top_k": lambda x, i: tuple(tf.math.top_k(x, 2)),
    "products": lambda x, i: [
        x @ x,
        x[None] @ x,
        tf.einsum("ij,kj->ik", x, x),
        raw.BatchMatMulV3(x=x[None], y=x, Tout=tf.float32),
        tf.nn.l2_loss(x),
    ],
    "bias": gradient(lambda x, i: tf.nn.bias_add(x, x[0])),
    "softmax": lambda x, i: [tf.nn.softmax(x), tf.nn.log_softmax(x)],
    "entropy": lambda x, i: [
        tf.nn.softmax_cross_entropy_with_logits(tf.eye(3), x),
        tf.nn.sparse_softmax_cross_entropy_with_logits([i, 0, 1], x),
    ],
    "checks": lambda x, i: tf.ensure_shape(tf.debugging.check_numerics(x, "bad"), [3, 3]),
    "running": lambda x, i: [tf.cumsum(x), tf.math.cumprod(x)],
    "layout": lambda x, i: [
        tf.unstack(x),
        tf.stack([x, x]),
        tf.squeeze(tf.expand_dims(x, 0)),
        tf.broadcast_to(x, [2, 3, 3]),
        tf.reverse(x, [0]),
        tf.pad(x, [[1, 0], [0, 1]], "REFLECT"),
        tf.pad(x, [[1, 0], [0, 1]]),
        tf.pad(x, [[1, 0], [0, 1]], constant_values=2),
        tf.tile(x, [1, 2]),
        tf.transpose(x),
        tf.roll(x, 1, 0),
        tf.split(x, 3),
        tf.split(x, [1, 2]),
        tf.concat([x, x], 0),
        tf.fill([2], x[0, 0]),
        tf.one_hot(i, 3),
        raw.Select(condition=x > 1, x=x, y=-x),
        tf.range(100) + i,
    ],
    "bands": lambda x, i: [
        tf.linalg.band_part(x, 0, 1),
        tf.linalg.diag(x[0]),
        tf.linalg.diag_part(x),
        tf.linalg.set_diag(x, x[0]),
    ],
    "index": gradient(lambda x, i: x[i, ..., None]),
    "window": lambda x, i: x[i : i + 2],
    "prefix": lambda x, i: [x[:i], x[:, i:]],
    "slice": lambda x, i: tf.slice(x, [i, 0], [2, -1]),
    "gather": lambda x, i: [tf.gather(x, [i, 0], axis=1), tf.gather_nd(x, [[i, 1]])],
    "scatter": lambda x, i: [
        scatter(x, [[i], [1]], x[:2])
        for scatter in (tf.tensor_scatter_nd_add, tf.tensor_scatter_nd_sub, tf.tensor_scatter_nd_update)
    ],
    "scatter_nd": lambda x, i: tf.scatter_nd([[i]], x[:1], [3, 3]),
    "segments": lambda x, i: tf.math.unsorted_segment_sum(x, [i, 0, 1], 3),
    "convolution": gradient(lambda x, i: tf.nn.conv2d(image(x), image(x)[0, :2, :2, :, None], 1, "SAME")),
    "max_pool": gradient(lambda x, i: tf.nn.max_pool2d(image(x), 2, 1, "VALID")),
    "avg_pool": gradient(lambda x, i: tf.nn.avg_pool2d(image(x), 2, 1, "SAME")),
    "cholesky": lambda x, i: tf.linalg.band_part(tf.linalg.cholesky(x), -1, 0),
    "triangular_solve": lambda x, i: tf.linalg.triangular_solve(x, tf.ones([3, 1])),
    "list": listed,
    "padded": grown,
    "array": array,
}
ORDINARY = np.array([[4, 1, 0.5], [1, 3, 1], [0.5, 1, 3]], np.float32)


def edge_cases():
    matrices = [ORDINARY, np.ones((3, 3), np.float32), np.zeros((3, 3), np.float32)]
    for value, place in itertools.product([np.nan, np.inf, -np.inf], [(0, 0), (2, 1)]):
        matrices.append(ORDINARY.copy())
        matrices[-1][place] = value
    return [(c(ORDINARY), c(index)) for index in (2, 0, 1, -1, 3, -4, 40)] + [(c(matrix), c(2)) for matrix in matrices]


@pytest.mark.parametrize("name", OTHERS)
def test_structural(name):
    agree_when_compiled(OTHERS[name], edge_cases())


@pytest.mark.parametrize("name", ["reductions", "extremes", "softmax", "gather", "running", "prefix"])
def test_empty_operands(name):
    assert_agrees(OTHERS[name], (tf.zeros([0, 3]), c(0)), (tf.zeros([3, 0]), c(0)))


@pytest.mark.parametrize(
    "method", ["scatter_add", "scatter_sub", "scatter_update", "scatter_nd_add", "scatter_nd_sub", "scatter_nd_update"]
)
def test_variables(method):
    def run(decorate):
        variable = tf.Variable(ORDINARY)

        @decorate
        def update(i):
            rows = tf.gather(variable, [0, 1]) + tf.cast(tf.shape(variable)[0], tf.float32)
            arguments = ([[i], [1]], rows) if "nd" in method else (tf.IndexedSlices(rows, tf.stack([i, 1])),)
            getattr(variable, method)(*arguments)
            variable.assign(variable.assign_add(ORDINARY).assign_sub(2 * ORDINARY) / 2)

        return [(raised_or_returned(update, c(i)), variable.numpy()) for i in (0, 1, 2, 3)]

    assert_same(run(lambda function: function), run(convert))


def test_every_structural_op_is_tested():
    graphs = [convert(function).get_concrete_function(c(ORDINARY), c(1)).graph for function in OTHERS.values()]
    tested = {op.type for graph in graphs for op in graph.get_operations()}
    assert set(table.STRUCTURAL) <= tested
    assert all(op_definition(name) for name in {*rules.RULES, *table.FOLDED, *table.ALIASES})
