"""Every op that the optimiser may compile gives eager's answer or eager's error, on ordinary and on edge values."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_agrees, assert_same, c, raised_or_returned

from autoconvert import convert, explain
from autoconvert.operators.base.tf_private import op_definition
from autoconvert.optimiser import emitter, plan, table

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
    assert converted.dispatcher.fallbacks() < len(calls)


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


STEPS = [
    tf.abs, tf.exp, tf.square, tf.sqrt, tf.math.log, tf.math.rsqrt, tf.math.reciprocal, tf.negative,
    lambda x: x * x, lambda x: x**3, lambda x: x**0.5, lambda x: x * 1e30, lambda x: x + 1e8, lambda x: x - 1e8,
    lambda x: x / 1e-25, lambda x: x * 0, lambda x: 1 / x, lambda x: tf.cast(x >= 0, x.dtype),
    lambda x: x - tf.fill([100], 1e8), lambda x: x / x[1], lambda x: x * x[2],
    lambda x: x * tf.cast(tf.range(100) > tf.argmax(x < 1, 0, tf.int32) + 9, x.dtype),
    lambda x: x - tf.cast(tf.fill([100], 10**8), x.dtype),
]  # fmt: skip


@pytest.mark.parametrize("first", STEPS)
def test_no_pair_of_ops_is_simplified(first):
    x = c(np.resize([41.0, 1e-25, 1e30, 1e-30, *FLOATS], 100), tf.float32)
    function = lambda x: [second(first(x)) for second in STEPS]
    assert explain(function, x).compiled == "all"
    np.testing.assert_allclose(convert(function)(x), function(x), rtol=1e-3)


def test_quotients_are_exact():
    def f(x, y):
        return x // 41.0, x // y, tf.floor(x / y), tf.floor(tf.math.divide_no_nan(x, 41.0))

    agree_when_compiled(f, [(41.0 * tf.range(50.0), c([41.0]))])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.math.top_k(x[0], 2, sorted=False)[1],
        lambda x: tf.argsort(x[0] * [0.0, -0.0, 0.0]),
        lambda x: tf.argmax(x[0] * [-np.inf, tf.float32.min, -np.inf]),
        lambda x: tf.one_hot(tf.cast(x[0], tf.uint8), 300),
        lambda x: tf.linalg.cholesky(x[:1, :1] * 0),
        lambda x: tf.linalg.band_part(x, 5, 0),
        lambda x: tf.gather(x, [[0], [1]], batch_dims=1),
        lambda x: tf.tensor_scatter_nd_update(x[0], [[0], [1]], x[0, 0]),
        lambda x: raw.MaxPool(input=x[..., None, None], ksize=[2, 1, 1, 1], strides=[1] * 4, padding="VALID"),
        lambda x: gradient(lambda x, i: tf.nn.max_pool2d(image(x), 2, 1, "SAME"))(x, 0),
        lambda x: tf.math.cumprod(x[0, 0] * ([0.0] + [1e4] * 47)),
        lambda x: tf.reduce_prod(tf.range(100.0)[:, None] * x[0], 0),
        lambda x: tf.math.erf(tf.cast(x, tf.float64) * 1e200),
        lambda x: tf.roll(x, c(2**32 + 1, tf.int64), 0),
        lambda x: raw.RsqrtGrad(y=x * 1e15, dy=x * 1e-30),
        lambda x: raw.TanhGrad(y=x, dy=x[:1]),
        lambda x: tf.broadcast_to(x[0, 0], [2, 1] * 3) + tf.broadcast_to(x[0, 1], [1, 2] * 3),
        lambda x: raw.SparseTensorDenseMatMul(a_indices=[[0, 0], [1, 1]], a_values=x[0, :1], a_shape=[3, 3], b=x),
        lambda x: tf.nn.depthwise_conv2d(
            tf.cast(image(x), tf.float64) * [np.nan, 1], tf.ones([2, 2, 2, 1], tf.float64), [1] * 4, "VALID"
        ),
        lambda x: raw.Conv2DBackpropFilter(
            input=image(x),
            filter_sizes=[3, 3, 1, 1],
            out_backprop=image(tf.sqrt(3.5 - x)),
            strides=[1] * 4,
            padding="SAME",
        ),
    ],
)
def test_attributes_and_shapes_on_which_xla_differs(function):
    assert_agrees(function, (c(ORDINARY),))


@pytest.mark.parametrize(
    "function",
    [
        lambda row: tf.roll(row, 1, -1),
        lambda row: raw.DenseBincount(input=row, size=2, weights=tf.zeros([0], tf.int32)),
        lambda row: tf.math.unsorted_segment_sum(row, row, 2) if tf.reduce_max(row) < 2 else row,
    ],
)
def test_iterations_do_not_mix(function):
    def f(x):
        results = tf.TensorArray(tf.int32, 2)
        for at in tf.range(2):
            results = results.write(at, function(x[at]))
        return results.stack()

    agree_when_compiled(f, [(c([[0, 2], [1, 1]]),)])


def test_dtype_without_a_kernel():
    with pytest.raises(tf.errors.OpError):
        convert(tf.tensor_scatter_nd_sub)(c([True, False]), c([[0], [1]]), c([True, True]))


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
        tf.gather(cache, [2, 0], axis=1),
        tf.gather(x, tf.range(i) % 3),
    )


def by_rows(x, i):
    rows, labels = x[:i], tf.constant([2, 0, 0])[:i]
    return [
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels, rows),
        raw.SoftmaxCrossEntropyWithLogits(features=rows, labels=tf.one_hot(labels, 3))[0],
        tf.math.top_k(rows, 2)[1],
        tf.cumsum(rows, reverse=True),
        tf.math.cumprod(rows),
        tf.reshape(rows, [-1]),
        tf.math.unsorted_segment_sum(rows, labels, 3),
        tf.scatter_nd(labels[:, None], rows, [3, 3]),
        tf.tensor_scatter_nd_add(x, labels[:, None], rows),
        raw.BiasAddGrad(out_backprop=rows),
    ]


def array(x, i):
    items = tf.TensorArray(tf.float32, size=3, clear_after_read=False).unstack(x).write(i % 3, x[0])
    return items.read((2 - i) % 3), items.stack(), items.size(), items.concat()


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
        tf.range(0, 1, 0.01) + x[0, 0],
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
    "inverse": lambda x, i: [
        tf.linalg.inv(x),
        tf.linalg.solve(x, tf.ones([3, 2]), adjoint=True),
        *tf.linalg.slogdet(x - 2),
    ],
    "random": lambda x, i: [
        *(
            draw([5], [i, 3], dtype=dtype)
            for draw in (tf.random.stateless_uniform, tf.random.stateless_normal)
            for dtype in (tf.float32, tf.float64)
        ),
        tf.random.split(tf.cast([i, 2], tf.int64) * 2**40),
        tf.bitcast(i, tf.uint8),
    ],
    "integers": lambda x, i: tf.random.stateless_uniform([3], [1, i], 0, i, tf.int32),
    "categorical": lambda x, i: tf.random.stateless_categorical(x, 3, [i, 1]),
    "blocks": lambda x, i: [
        tf.nn.space_to_depth(tf.nn.depth_to_space(tf.tile(image(x), [1, 1, 1, 4]), 2), 3),
        tf.nn.conv2d(image(x), tf.ones([2, 2, 1, 1]), 1, "SAME"),
        tf.batch_to_space(tf.space_to_batch(image(x), [2, 2], [[0, 1], [0, 1]]), [2, 2], [[0, 0], [0, 0]]),
        tf.linalg.cross(x, x[::-1]),
        tf.linalg.tensor_diag_part(tf.linalg.tensor_diag(x[0])),
    ],
    "depthwise": lambda x, i: tf.nn.depthwise_conv2d(image(x), image(x)[0, :2, :2, :, None], [1] * 4, "SAME"),
    "mirror": gradient(lambda x, i: tf.pad(x, [[1, 0], [0, 1]], "REFLECT") ** 2),
    "search": lambda x, i: [tf.searchsorted(x[:, ::-1][:1], x[:1], side) for side in ("left", "right")],
    "bucketize": lambda x, i: [raw.Bucketize(input=it, boundaries=[0.5, 1, 1, 3.5]) for it in (x, i)],
    "in_top_k": lambda x, i: tf.math.in_top_k([i, 0, 1], x, 1),
    "reverse_sequence": lambda x, i: tf.reverse_sequence(x, [i, 3, 0], 1, 0),
    "scatter_extremes": lambda x, i: [
        scatter(x, [[i], [1]], x[:2]) for scatter in (tf.tensor_scatter_nd_max, tf.tensor_scatter_nd_min)
    ],
    "segment_extremes": lambda x, i: [
        reduce(x, [i, 0, 0], 3) for reduce in (tf.math.unsorted_segment_max, tf.math.unsorted_segment_min)
    ],
    "bincount": lambda x, i: [
        raw.DenseBincount(input=[i, 0, 0], size=3, weights=weights) for weights in (x[0], tf.zeros([0]))
    ],
    "sparse": lambda x, i: tf.sparse.sparse_dense_matmul(
        tf.SparseTensor([[0, tf.cast(i, tf.int64)], [2, 1]], x[0, :2], [3, 3]), x
    ),
    "mask": lambda x, i: [
        x[x > 0.7],
        tf.reduce_sum(tf.boolean_mask(x, x[0] > 0.7), 0),
        tf.gather_nd(x, tf.where(x > 2)),
    ],
    "rows": by_rows,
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


@pytest.mark.parametrize("name", ["reductions", "extremes", "bucketize", "softmax", "gather", "running", "prefix"])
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


@pytest.mark.parametrize(
    "key", [lambda i: i, lambda i: (slice(1, None), i), lambda i: slice(i, i + 2), lambda i: (None, -1, i)]
)
def test_assigning_to_a_slice_of_a_variable(key):
    def run(decorate):
        variable = tf.Variable(ORDINARY)

        @decorate
        def update(i):
            variable[key(i)].assign(variable[key(i)] * 2 + variable.gather_nd([[0, 0]])[0])

        return update, [(raised_or_returned(update, c(i)), variable.numpy()) for i in (0, 1, 2, -1, 3)]

    converted, results = run(convert)
    assert explain(converted, c(0)).compiled == "all"
    assert_same(run(lambda function: function)[1], results)


def test_every_structural_op_is_tested():
    graphs = [convert(function).get_concrete_function(c(ORDINARY), c(1)).graph for function in OTHERS.values()]
    tested = {op.type for graph in graphs for op in graph.get_operations()}
    assert set(table.STRUCTURAL) <= tested
    assert all(op_definition(name) for name in {*emitter.RULES, *table.FOLDED, *table.ALIASES})


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64, tf.int32, tf.int64])
def test_bucketize_on_edge_values(dtype):
    """Boundaries are float32 whatever the input is, and integers are rounded to be compared with them."""
    lists = [], [0.0], [-1.5, 0.1, 2, 2, 2.5], [-np.inf, np.inf], [2**24 + 4, 2**31, 2**62 + 2**39], [*range(32)]
    values = [*FLOATS, 0.1] if dtype.is_floating else [*INTEGERS, 2**24 + 3, dtype.min, dtype.max]
    values += [2**62 + 2**38, 2**62 + 2**38 + 1] * (dtype == tf.int64)
    function = lambda x: [raw.Bucketize(input=x, boundaries=boundaries) for boundaries in lists]
    agree_when_compiled(function, [(c([value], dtype),) for value in values])


@pytest.mark.parametrize("boundaries", [[0, np.nan, 1], [1e-45], [2, 1], [*range(33)]])
def test_bucketize_is_left_to_the_kernel(boundaries):
    function = lambda x: raw.Bucketize(input=x, boundaries=boundaries)
    assert [found.op for found in explain(function, c(INTEGERS)).obstacles] == ["Bucketize"]
    assert_agrees(function, (c(INTEGERS),))


def test_bucketize_along_an_axis_that_varies():
    function = lambda x, i: raw.Bucketize(input=x[:i], boundaries=[1, 3.5])
    agree_when_compiled(function, edge_cases())


def test_mean_of_ones_is_one():
    f = convert(lambda x: [tf.reduce_mean(x[:, :count], 1) for count in (41, 47, 49, 55)])
    assert np.all(np.array(f(tf.ones([3, 55]))) == 1) and not f.dispatcher.fallbacks()


def test_triangular_solve_is_as_good_as_substitution():
    steep = c(2 * np.eye(40) - np.tril(np.ones((40, 40))), tf.float32)
    agree_when_compiled(tf.linalg.triangular_solve, [(it, it @ tf.ones([40, 1])) for it in (steep, tf.abs(steep))])


@pytest.mark.parametrize("name", sorted(OTHERS.keys() - {"list", "padded", "array", "mask", "rows"}))
def test_iterations_that_may_be_vectorised(name, caplog):
    def f(xs):
        results = tf.TensorArray(tf.float32, 2)
        for at in tf.range(2):
            parts = filter(tf.is_tensor, tf.nest.flatten(OTHERS[name](xs[at], at)))
            results = results.write(at, tf.concat([tf.reshape(tf.cast(it, tf.float32), [-1]) for it in parts], 0))
        return results.stack()

    assert_agrees(f, (c([ORDINARY, ORDINARY @ ORDINARY]),), may_break=True)
    assert not caplog.records
