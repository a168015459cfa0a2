"""Datasets, Keras, gradients, callbacks and ragged tensors."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_agrees, assert_same, c

import autoconvert

slices = tf.data.Dataset.from_tensor_slices


@agrees
def test_next_with_default(jit):
    """The next builtin gives its default once a dataset iterator is exhausted."""

    @jit
    def take(iterator):
        return next(iterator, c(-1))

    iterator = iter(slices([4, 6]))
    return [take(iterator) for _ in range(3)]


@agrees
def test_branch_in_dataset_map(jit):
    """A converted function with a tensor branch can be mapped over a dataset."""

    @jit
    def label(path):
        if tf.strings.regex_full_match(path, "cats/.*"):
            return c(1)
        return c(0)

    return list(slices(["cats/a", "dogs/b", "cats/c"]).map(label))


@agrees
def test_layer_call_branches_on_tensor(jit):
    """The call method of a Keras layer may branch on a tensor."""

    class Rescale(keras.layers.Layer):
        def call(self, x):
            peak = tf.reduce_max(tf.abs(x))
            if peak > 1.0:
                x = x / peak
            return x

    layer = Rescale()

    @jit
    def forward(x):
        return layer(x)

    return [forward(c([[2.0, -4.0]])), forward(c([[0.5, 0.25]]))]


@agrees
def test_layer_list_indexed_by_tensor(jit):
    """A tensor can pick a layer from a Python list."""
    heads = [keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(k)) for k in (1.0, -2.0)]
    for head in heads:
        head.build((None, 2))

    @jit
    def forward(x, task):
        return heads[task](x)

    return [forward(c([[1.0, 2.0]]), c(0)), forward(c([[1.0, 2.0]]), c(1))]


@agrees
def test_layer_frozen_between_steps(jit):
    """A layer frozen after the first step is no longer updated."""
    layers = [keras.layers.Dense(1, use_bias=False, kernel_initializer="ones") for _ in range(2)]
    model = keras.Sequential([keras.Input((1,)), *layers])

    @jit
    def step(x):
        with tf.GradientTape() as tape:
            y = tf.reduce_sum(model(x))
            loss = y if y > 0 else -y
        for weight, grad in zip(model.trainable_weights, tape.gradient(loss, model.trainable_weights)):
            weight.assign_sub(0.1 * grad)

    step(c([[1.0]]))
    layers[0].trainable = False
    step(c([[-2.0]]))
    return [layer.kernel for layer in layers]


@agrees
def test_tape_around_dataset_loop(jit):
    """Gradients flow through a loop over a dataset."""
    weight = tf.Variable(2.0)

    @jit
    def slope(data):
        with tf.GradientTape() as tape:
            loss = c(0.0)
            for x in data:
                loss += tf.square(weight * x) if x > 0 else weight * x
        return tape.gradient(loss, weight)

    return [slope(slices([1.0, 2.0])), slope(slices([-1.0, 3.0]))]


@agrees
def test_two_gradients_of_one_branch(jit):
    """A persistent tape can be asked twice about the result of a tensor branch."""
    scale, shift = tf.Variable(3.0), tf.Variable(1.0)

    @jit
    def slopes(x):
        with tf.GradientTape(persistent=True) as tape:
            if x > 0:
                y = scale * x + shift
            else:
                y = scale * scale - shift * x
        return tape.gradient(y, scale), tape.gradient(y, shift)

    return [slopes(c(2.0)), slopes(c(-2.0))]


@agrees
def test_nested_loops_over_ragged(jit):
    """Nested loops walk the rows and items of a ragged tensor."""

    @jit
    def count_above(rows, limit):
        count = c(0)
        for row in rows:
            for item in row:
                if item > limit:
                    count += 1
        return count

    rows = tf.ragged.constant([[1, 5], [], [7, 2, 9]])
    return [count_above(rows, c(4)), count_above(rows, c(8))]


@agrees
def test_variable_rebound_to_its_slice_assign(jit):
    """A variable stays assignable after being rebound to the result of a slice assignment."""
    cells = tf.Variable([0, 0, 0])

    @jit
    def mark(values):
        target = cells
        for at in range(3):
            if values[at] > 0:
                target = target[at].assign(values[at])
        return tf.identity(cells)

    return [mark(c([4, -1, 2])), mark(c([-1, 7, -1]))]


@agrees
def test_numpy_table_sliced_by_tensor(jit):
    """A NumPy array can be sliced with tensor bounds."""
    table = np.array([2.0, 3.0, 5.0, 7.0], np.float32)

    @jit
    def pair_sum(start):
        return tf.reduce_sum(table[start : start + 2])

    return [pair_sum(c(0)), pair_sum(c(2))]


@agrees
def test_recursion_on_python_depth(jit):
    """A converted function may call itself to a depth fixed by a Python value."""

    @jit
    def tent(x, depth):
        if depth == 0:
            return x
        return tent(2 * x if x < 0.5 else 2 - 2 * x, depth - 1)

    return [tent(c(0.1), 3), tent(c(0.7), 3)]


@agrees_with_breaks
def test_recursion_on_tensor(jit):
    """A function calls itself twice to a depth set by a tensor."""

    def routes(n):
        if n < 2:
            return c(1)
        return routes(n - 1) + routes(n - 2)

    count = jit(routes)
    return [count(c(5)), count(c(1))]


def clipped(x):
    if x > 1:
        return c(1.0)
    return x


@tf.custom_gradient
def sign_gradient(x):
    def gradient(upstream):
        return upstream if x > 0 else -upstream

    return (x if x > 0 else 0 * x), gradient


@pytest.mark.parametrize(
    "use",
    [
        lambda xs: tf.map_fn(clipped, xs),
        lambda xs: tf.cond(xs[0] > 0, lambda: clipped(xs[1]), lambda: xs[0]),
        lambda xs: tf.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, clipped(x) + 0.6), (0, xs[0])),
        lambda xs: list(tf.data.Dataset.from_tensor_slices(xs).map(clipped)),
        lambda xs: tf.distribute.get_strategy().run(clipped, (xs[1],)),
    ],
    ids=["map_fn", "cond", "while_loop", "Dataset.map", "strategy.run"],
)
def test_callbacks_are_converted(use):
    assert_agrees(use, (c([0.5, 3.0]),), (c([-2.0, 0.2]),))


def test_custom_gradient_with_branches():
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = sign_gradient(x)
        return y, tape.gradient(y, x)

    assert_agrees(f, (c(2.0),), (c(-2.0),))


def test_shape_that_a_loop_relaxed_is_still_numbers():
    def f(n):
        row = tf.ones([1, 2])
        for _ in tf.range(n):
            row = tf.concat([row, row], 0)
        return row.shape[0] == 4, tf.zeros(row.shape), row.shape.as_list()

    assert_agrees(f, (c(2),), (c(0),))


def test_sparse_and_ragged_tensors_are_carried():
    def f(sparse, ragged, n):
        for _ in tf.range(n):
            sparse, ragged = tf.sparse.add(sparse, sparse), tf.concat([ragged, ragged], 0)
        return sparse, ragged

    arguments = tf.sparse.from_dense([[0, 1], [2, 0]]), tf.ragged.constant([[1], [2, 3]])
    assert_agrees(f, (*arguments, c(0)), (*arguments, c(2)))


class Clipping(keras.layers.Layer):
    @autoconvert.convert
    def call(self, x):
        if tf.reduce_max(tf.abs(x)) > 1:
            x = x / tf.reduce_max(tf.abs(x))
        return x


class Skipping(keras.Model):
    def __init__(self):
        super().__init__()
        self.clipping, self.dense = Clipping(), keras.layers.Dense(1, kernel_initializer="ones")

    def call(self, x):
        return self.dense(self.clipping(x))

    @autoconvert.convert
    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((self(x) - y) ** 2)
        gradients = tape.gradient(loss, self.trainable_variables)
        if loss > 0.5:
            self.optimizer.apply(gradients, self.trainable_variables)
        return {"loss": loss}


def test_keras_fit_predict_and_export(tmp_path):
    x, y = np.arange(16, dtype=np.float32).reshape(8, 2) / 4, np.zeros((8, 1), np.float32)

    def fitted(eagerly):
        tf.config.run_functions_eagerly(eagerly)
        try:
            model = Skipping()
            model(x)
            model.compile(keras.optimizers.SGD(0.1, momentum=0.5), jit_compile=False)
            model.fit(x, y, batch_size=2, epochs=2, shuffle=False, verbose=0)
            return model, model.predict(x, verbose=0)
        finally:
            tf.config.run_functions_eagerly(False)

    model, predictions = fitted(eagerly=False)
    assert_same(fitted(eagerly=True)[1], predictions)
    model.export(str(tmp_path), input_signature=[tf.TensorSpec([None, 2])], verbose=False)
    loaded = tf.saved_model.load(str(tmp_path))
    assert_same(predictions, loaded.serve(x).numpy())


@agrees
def test_untaken_branch_has_no_gradient_so_its_weights_keep_no_momentum(jit):
    heads = [keras.layers.Dense(1, kernel_initializer="ones") for _ in range(2)]
    weights = [weight for head in heads if head(tf.ones([1, 2])) for weight in head.weights]
    optimizer = keras.optimizers.SGD(0.1, momentum=0.9)

    @jit
    def step(x, task):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(heads[0](x) if task == 0 else heads[1](x))
        gradients = tape.gradient(loss, weights)
        optimizer.apply_gradients(zip(gradients, weights, strict=True))
        return gradients, sum(gradient is None for gradient in gradients)

    return [step(tf.ones([1, 2]), c(task)) for task in (0, 1, 1)], weights


def test_shape_and_range_cross_branches_and_are_returned():
    def f(n):
        keys = None
        for _ in tf.range(n):
            keys = tf.ones([1, 2]) if keys is None else tf.concat([keys, keys], 0)
        shape, span = keys.shape, range(n) if n > 2 else range(1, n)
        return shape[0], list(span), shape, span

    assert_agrees(f, (c(1),), (c(3),))


@pytest.mark.parametrize("size", [2, 3, 5])
def test_tensor_array_does_not_grow_by_unstack_or_scatter(size):
    assert_agrees(lambda x: tf.TensorArray(tf.float32, size).unstack(x).size(), (tf.ones(3),))
    assert_agrees(lambda at: tf.TensorArray(tf.float32, size).scatter(at, [1.0]).read(3), (c([3]),))


@agrees
def test_tensor_array_keeps_its_settings_across_calls(jit):
    array = tf.TensorArray(tf.float32, 2, infer_shape=False, clear_after_read=False)
    result = jit(lambda array, x: array.write(0, x).write(1, x[:1]))(array, c([1.0, 2.0]))
    return result.read(0), array.read(0), array.read(0), array.read(1)


@agrees
def test_tensor_array_argument_that_is_filled_call_by_call(jit):
    array, write = tf.TensorArray(tf.float32, 3), jit(lambda array, at, x: array.write(at, x).mark_used())
    for at in (0, 2):
        write(array, c(at), c([1.0, 2.0]) + at)
    return array.stack()


@agrees
def test_keras_schedule_and_dtype_policy_can_be_replaced(jit):
    weight, optimizer, layer = tf.Variable(0.0), keras.optimizers.SGD(1.0), keras.layers.Activation("relu")
    optimizer.build([weight])
    step = jit(lambda gradient: optimizer.apply([gradient], [weight]))
    apply = jit(lambda x: layer(x))
    step(c(1.0)), apply(c([1.0])), apply(c([1.0]))
    optimizer.learning_rate, layer.dtype_policy = keras.optimizers.schedules.ExponentialDecay(100.0, 1, 1.0), "float64"
    step(c(1.0))
    return weight, apply(c([1.0]))
