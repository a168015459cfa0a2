"""Ten workloads, written by a model that had not seen the optimiser."""

import keras
import numpy as np
import tensorflow as tf

from .inputs import integers, normal


def load_sparse_embedding_update(size):
    """Sparse update: a skip-gram step that touches a few rows of a large embedding table."""
    rows, width, batch, count = {"small": (20_000, 16, 32, 10), "large": (500_000, 64, 256, 50)}[size]
    rng = np.random.default_rng(0)
    table = tf.Variable(normal(rng, rows, width, scale=0.1))

    def step(centres, contexts, negatives):
        with tf.GradientTape() as tape:
            centre = tf.gather(table, centres)
            positive = tf.reduce_sum(centre * tf.gather(table, contexts), axis=1)
            negative = tf.einsum("bd,bkd->bk", centre, tf.gather(table, negatives))
            loss = tf.reduce_sum(tf.nn.softplus(-positive)) + tf.reduce_sum(tf.nn.softplus(negative))
        gradient = tape.gradient(loss, table)
        table.scatter_sub(tf.IndexedSlices(0.05 * gradient.values, gradient.indices))
        return loss / batch

    return step, [
        (integers(rng, rows, batch), integers(rng, rows, batch), integers(rng, rows, batch, 5)) for _ in range(count)
    ]


def load_keras_convnet_step(size):
    """Convolutions: Keras training steps of a small image classifier with batch norm."""
    batch, side, filters, count = {"small": (4, 12, 4, 3), "large": (32, 32, 24, 5)}[size]
    rng = np.random.default_rng(1)
    init = keras.initializers.GlorotUniform
    model = keras.Sequential(
        [
            keras.Input((side, side, 3)),
            keras.layers.Conv2D(filters, 3, use_bias=False, kernel_initializer=init(0)),
            keras.layers.BatchNormalization(),
            keras.layers.Activation("silu"),
            keras.layers.Conv2D(2 * filters, 3, strides=2, activation="silu", kernel_initializer=init(1)),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(10, kernel_initializer=init(2)),
        ]
    )
    optimizer = keras.optimizers.SGD(0.02, momentum=0.9)
    optimizer.build(model.trainable_weights)

    def step(images, labels):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images, training=True)))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    return step, [(normal(rng, batch, side, side, 3), integers(rng, 10, batch)) for _ in range(count)]


def load_reaction_diffusion(size):
    """Memory-bound stencil: time steps of the Gray-Scott equations on a periodic grid."""
    side, steps = {"small": (24, 20), "large": (256, 150)}[size]
    rng = np.random.default_rng(2)

    def laplacian(z):
        return tf.roll(z, 1, 0) + tf.roll(z, -1, 0) + tf.roll(z, 1, 1) + tf.roll(z, -1, 1) - 4 * z

    def evolve(u, v, steps):
        for _ in tf.range(steps):
            reaction = u * v * v
            u, v = u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u), v + 0.08 * laplacian(v) + reaction - 0.095 * v
        return u, v

    return evolve, [(tf.ones([side, side]), 0.2 * tf.sigmoid(normal(rng, side, side)), tf.constant(steps))]


def load_graph_network(size):
    """Gather and segment sums: message passing on graphs whose edge counts differ."""
    nodes, edges, width, count = {"small": (40, 150, 8, 4), "large": (4000, 30_000, 32, 8)}[size]
    rng = np.random.default_rng(3)
    layers = [
        (normal(rng, width, width, scale=width**-0.5), normal(rng, width, width, scale=width**-0.5)) for _ in range(3)
    ]

    def embed(features, senders, receivers):
        for message, update in layers:
            sent = tf.nn.relu((tf.gather(features, senders) - tf.gather(features, receivers)) @ message)
            features = tf.tanh(features @ update + tf.math.unsorted_segment_mean(sent, receivers, nodes))
        return tf.reduce_mean(features, axis=0)

    counts = rng.integers(edges // 2, edges, count)
    return embed, [(normal(rng, nodes, width), integers(rng, nodes, n), integers(rng, nodes, n)) for n in counts]


def load_spectral_gate(size):
    """FFTs: denoise audio clips by gating their short-time spectra."""
    clips, samples, count = {"small": (2, 2048, 3), "large": (8, 32_000, 8)}[size]
    rng = np.random.default_rng(4)

    def denoise(audio):
        peak = tf.reduce_max(tf.abs(audio))
        if peak > 1:
            audio /= peak
        spectrum = tf.signal.stft(audio, 256, 128)
        power = tf.math.real(spectrum) ** 2 + tf.math.imag(spectrum) ** 2
        gain = power / (power + tf.reduce_mean(power, axis=1, keepdims=True))
        return tf.signal.inverse_stft(spectrum * tf.cast(gain, tf.complex64), 256, 128)

    return denoise, [(normal(rng, clips, samples, scale=1.0 if i % 2 else 0.1),) for i in range(count)]


def load_text_featuriser(size):
    """Strings and ragged tensors: hashed unigram and bigram features of sentences."""
    batch, count = {"small": (8, 5), "large": (256, 30)}[size]
    rng = np.random.default_rng(5)
    words = ["".join(rng.choice(list("abcdeFGHij"), n)) for n in rng.integers(2, 8, 300)]
    table = normal(rng, 4096, 16)

    def featurise(sentences):
        tokens = tf.strings.split(tf.strings.regex_replace(tf.strings.lower(sentences), "[.,]", ""))
        grams = tf.strings.ngrams(tokens, [1, 2])
        ids = tf.strings.to_hash_bucket_fast(grams, 4096)
        return tf.reduce_mean(tf.gather(table, ids), axis=1), tokens.row_lengths()

    def sentences():
        return tf.constant([" ".join(rng.choice(words, n)) + "." for n in rng.integers(3, 20, batch)])

    return featurise, [(sentences(),) for _ in range(count)]


def load_box_filtering(size):
    """Data-dependent shapes: threshold anchors, decode the survivors and suppress overlaps."""
    anchors, count = {"small": (200, 6), "large": (20_000, 40)}[size]
    rng = np.random.default_rng(6)
    centres = normal(rng, anchors, 2, scale=10.0)

    def detect(offsets, logits):
        scores = tf.reduce_max(logits, axis=1)
        confident = scores > 2.5
        chosen = tf.boolean_mask(offsets, confident)
        middle, half = tf.boolean_mask(centres, confident) + chosen[:, :2], tf.exp(0.3 * chosen[:, 2:])
        boxes, scores = tf.concat([middle - half, middle + half], axis=1), tf.boolean_mask(scores, confident)
        if tf.size(scores) > 1:
            keep = tf.image.non_max_suppression(boxes, scores, 50, iou_threshold=0.4)
            boxes, scores = tf.gather(boxes, keep), tf.gather(scores, keep)
        return boxes, tf.sigmoid(scores)

    return detect, [(normal(rng, anchors, 4), normal(rng, anchors, 8)) for _ in range(count)]


def load_alternating_least_squares(size):
    """Batched linear algebra: factorise a partly observed matrix until the error stops falling."""
    users, items, rank = {"small": (20, 15, 3), "large": (600, 400, 12)}[size]
    rng = np.random.default_rng(7)
    ratings = tf.constant(rng.standard_normal((users, rank)) @ rng.standard_normal((rank, items)))
    observed = tf.constant(rng.uniform(size=(users, items)) < 0.5, tf.float64)

    def best_factors(ratings, observed, other):
        gram = tf.einsum("ui,ijk->ujk", observed, other[:, :, None] * other[:, None, :])
        chol = tf.linalg.cholesky(gram + 0.1 * tf.eye(rank, dtype=tf.float64))
        return tf.linalg.cholesky_solve(chol, ((ratings * observed) @ other)[:, :, None])[:, :, 0]

    def factorise(ratings, observed, right):
        error = tf.constant(1e9, tf.float64)
        for _ in tf.range(20):
            left = best_factors(ratings, observed, right)
            right = best_factors(tf.transpose(ratings), tf.transpose(observed), left)
            previous = error
            error = tf.reduce_mean(observed * (tf.matmul(left, right, transpose_b=True) - ratings) ** 2)
            if previous - error < 1e-6:
                break
        return right, error

    return factorise, [(ratings, observed, tf.constant(rng.standard_normal((items, rank)))) for _ in range(2)]


def load_nbody_leapfrog(size):
    """Pairwise broadcasting: a softened gravitational system advanced by leapfrog steps."""
    bodies, steps = {"small": (16, 10), "large": (384, 40)}[size]
    rng = np.random.default_rng(8)

    def acceleration(position):
        offset = position[None] - position[:, None]
        strength = tf.math.rsqrt(tf.reduce_sum(offset * offset, axis=2, keepdims=True) + 0.1) ** 3
        return tf.reduce_mean(offset * strength, axis=1)

    def advance(position, velocity, steps):
        for _ in tf.range(steps):
            position += 0.005 * velocity
            velocity += 0.01 * acceleration(position)
            position += 0.005 * velocity
        return position, velocity

    return advance, [(normal(rng, bodies, 3), normal(rng, bodies, 3, scale=0.3), tf.constant(steps))]


def load_many_variable_optimiser(size):
    """Many small variables: a clipped Adam update and weight average over a long parameter list."""
    tensors, count = {"small": (8, 5), "large": (80, 12)}[size]
    rng = np.random.default_rng(9)
    shapes = [(32, 32) if i % 2 else (32,) for i in range(tensors)]
    weights = [tf.Variable(normal(rng, *shape)) for shape in shapes]
    firsts, seconds, averages = ([tf.Variable(tf.zeros(shape)) for shape in shapes] for _ in range(3))
    steps = tf.Variable(0.0)

    def apply(gradients):
        gradients, norm = tf.clip_by_global_norm(gradients, 1.0)
        if tf.math.is_finite(norm):
            t = steps.assign_add(1.0)
            rate = 0.01 * tf.sqrt(1 - 0.99**t) / (1 - 0.9**t)
            for weight, first, second, average, gradient in zip(weights, firsts, seconds, averages, gradients):
                first.assign(0.9 * first + 0.1 * gradient)
                second.assign(0.99 * second + 0.01 * gradient * gradient)
                weight.assign_sub(rate * first / (tf.sqrt(second) + 1e-6))
                average.assign_add(0.1 * (weight - average))
        return norm, tf.identity(averages[0])

    return apply, [([normal(rng, *shape) for shape in shapes],) for _ in range(count)]
