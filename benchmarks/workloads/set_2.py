"""Ten workloads, written by a model that had not seen the optimiser."""

import keras
import numpy as np
import tensorflow as tf

from .inputs import integers, mlp, normal


def load_cartpole_reinforce(size):
    """RL rollout: play a batch of cart-pole episodes to the end, then take a policy-gradient step."""
    envs, hidden, horizon, count = {"small": (4, 16, 15, 1), "large": (128, 64, 100, 3)}[size]
    rng = np.random.default_rng(20)
    policy = mlp([4, hidden, 2], "tanh", 200)
    optimizer = keras.optimizers.RMSprop(1e-3)
    optimizer.build(policy.trainable_weights)

    def physics(state, action):
        x, speed, angle, spin = tf.unstack(state, axis=1)
        push = (tf.where(action == 1, 10.0, -10.0) + 0.05 * spin**2 * tf.sin(angle)) / 1.1
        turn = (9.8 * tf.sin(angle) - tf.cos(angle) * push) / (0.5 * (4 / 3 - tf.cos(angle) ** 2 / 11))
        return state + 0.02 * tf.stack([speed, push - turn * tf.cos(angle) / 22, spin, turn], axis=1)

    def train(state, seed):
        states = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        actions = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        rewards = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        alive = tf.ones([envs], tf.bool)
        for t in tf.range(horizon):
            action = tf.random.stateless_categorical(policy(state), 1, [seed, t], dtype=tf.int32)[:, 0]
            states, actions = states.write(t, state), actions.write(t, action)
            rewards = rewards.write(t, tf.cast(alive, tf.float32))
            state = tf.where(alive[:, None], physics(state, action), state)
            alive &= (tf.abs(state[:, 0]) < 2.4) & (tf.abs(state[:, 2]) < 0.21)
            if not tf.reduce_any(alive):
                break
        reward = rewards.stack()
        returns = tf.cumsum(reward, reverse=True)
        advantage = tf.reshape(reward * (returns - tf.reduce_mean(returns, axis=1, keepdims=True)), [-1])
        with tf.GradientTape() as tape:
            surprise = tf.nn.sparse_softmax_cross_entropy_with_logits(actions.concat(), policy(states.concat()))
            loss = tf.reduce_sum(surprise * advantage) / tf.reduce_sum(reward)
        optimizer.apply_gradients(zip(tape.gradient(loss, policy.trainable_weights), policy.trainable_weights))
        return loss, tf.reduce_mean(returns[0])

    return train, [(normal(rng, envs, 4, scale=0.03), tf.constant(i)) for i in range(count)]


def load_hamiltonian_monte_carlo(size):
    """MCMC: one HMC chain for Bayesian logistic regression. The results depend on a seeded Generator's draws."""
    points, dims, draws, leaps = {"small": (50, 4, 4, 3), "large": (2000, 25, 60, 8)}[size]
    rng = np.random.default_rng(21)
    features = normal(rng, points, dims)
    labels = tf.cast(features[:, 0] + normal(rng, points) > 0, tf.float32)
    generator = tf.random.Generator.from_seed(21)

    def potential(weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            misfit = tf.nn.sigmoid_cross_entropy_with_logits(labels, tf.linalg.matvec(features, weights))
            energy = tf.reduce_sum(misfit) + tf.nn.l2_loss(weights)
        return energy, tape.gradient(energy, weights)

    def sample(position, step):
        chain, accepted = tf.TensorArray(tf.float32, draws), 0
        energy, gradient = potential(position)
        for i in tf.range(draws):
            momentum = generator.normal([dims])
            before = energy + tf.nn.l2_loss(momentum)
            proposal, new_energy, new_gradient = position, energy, gradient
            for _ in range(leaps):
                momentum -= 0.5 * step * new_gradient
                proposal += step * momentum
                new_energy, new_gradient = potential(proposal)
                momentum -= 0.5 * step * new_gradient
            if tf.math.log(generator.uniform([])) < before - new_energy - tf.nn.l2_loss(momentum):
                position, energy, gradient = proposal, new_energy, new_gradient
                accepted += 1
            chain = chain.write(i, position)
        return chain.stack(), tf.cast(accepted, tf.float32) / draws

    return sample, [(tf.zeros([dims]), tf.constant(0.7 * points**-0.5))]


def load_transformer_finetune(size):
    """Attention: AdamW steps of a Keras encoder on padded batches. The loss depends on seeded Keras dropout."""
    batch, lengths, width, depth = {"small": (2, (8, 12), 16, 1), "large": (8, (32, 48, 32), 64, 2)}[size]
    rng = np.random.default_rng(22)
    keras.utils.set_random_seed(22)

    class Block(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.attention = keras.layers.MultiHeadAttention(4, width // 4)
            self.expand, self.project = keras.layers.Dense(4 * width, "gelu"), keras.layers.Dense(width)
            self.norm1, self.norm2 = keras.layers.LayerNormalization(), keras.layers.LayerNormalization()
            self.dropout = keras.layers.Dropout(0.1)

        def call(self, x, visible, training=False):
            x = self.norm1(x + self.dropout(self.attention(x, x, attention_mask=visible), training=training))
            return self.norm2(x + self.dropout(self.project(self.expand(x)), training=training))

    class Classifier(keras.Model):
        def __init__(self):
            super().__init__()
            self.words, self.places = keras.layers.Embedding(1000, width), keras.layers.Embedding(64, width)
            self.blocks = [Block() for _ in range(depth)]
            self.head = keras.layers.Dense(3)

        def call(self, tokens, training=False):
            x = self.words(tokens) + self.places(tf.range(tf.shape(tokens)[1]))
            for block in self.blocks:
                x = block(x, tf.not_equal(tokens, 0)[:, None, :], training=training)
            return self.head(x[:, 0])

    def padded(length):
        used = np.arange(length) < rng.integers(length // 2, length + 1, (batch, 1))
        return tf.constant(used * rng.integers(1, 1000, (batch, length)), tf.int32)

    model = Classifier()
    model(padded(lengths[0]))
    criterion = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    optimizer = keras.optimizers.AdamW(1e-4, global_clipnorm=1.0)
    optimizer.build(model.trainable_variables)

    def step(tokens, labels):
        with tf.GradientTape() as tape:
            loss = criterion(labels, model(tokens, training=True))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
        return loss

    return step, [(padded(length), integers(rng, 3, batch)) for length in lengths]


def load_kalman_filter(size):
    """Recursive estimation: track a moving target through sensor readings, some of them missing."""
    axes, steps, count = {"small": (2, 12, 1), "large": (6, 300, 4)}[size]
    rng = np.random.default_rng(23)
    motion = tf.constant(np.eye(2 * axes) + 0.1 * np.eye(2 * axes, k=axes))
    sensor = tf.constant(np.eye(axes, 2 * axes))
    drift, noise = tf.constant(0.01 * np.eye(2 * axes)), tf.constant(0.25 * np.eye(axes))

    def track(readings):
        mean, covariance = tf.zeros([2 * axes, 1], tf.float64), tf.eye(2 * axes, dtype=tf.float64)
        likelihood = tf.constant(0.0, tf.float64)
        path = tf.TensorArray(tf.float64, len(readings))
        for t in tf.range(len(readings)):
            mean = motion @ mean
            covariance = motion @ covariance @ tf.transpose(motion) + drift
            if not tf.reduce_any(tf.math.is_nan(readings[t])):
                residual = readings[t][:, None] - sensor @ mean
                spread = sensor @ covariance @ tf.transpose(sensor) + noise
                precision = tf.linalg.inv(spread)
                gain = covariance @ tf.transpose(sensor) @ precision
                mean += gain @ residual
                covariance -= gain @ sensor @ covariance
                likelihood -= 0.5 * (tf.reduce_sum(residual * (precision @ residual)) + tf.linalg.logdet(spread))
            path = path.write(t, mean[:axes, 0])
        return path.stack(), likelihood

    def readings():
        values = np.cumsum(rng.normal(0.1, 0.1, (steps, axes)), axis=0) + rng.normal(0, 0.5, (steps, axes))
        values[rng.uniform(size=steps) < 0.15] = np.nan
        return tf.constant(values)

    return track, [(readings(),) for _ in range(count)]


def load_gaussian_mixture_em(size):
    """Clustering: fit a diagonal Gaussian mixture by expectation maximisation until it converges."""
    points, dims, clusters = {"small": (100, 2, 3), "large": (6000, 16, 10)}[size]
    rng = np.random.default_rng(24)
    centres = 1.5 * rng.standard_normal((clusters, dims))
    data = tf.constant(centres[rng.integers(0, clusters, points)], tf.float32) + normal(rng, points, dims)

    def fit(x, tolerance=1e-3, max_steps=25):
        means, variances, weights = x[:clusters], tf.ones([clusters, dims]), tf.fill([clusters], 1 / clusters)
        score, gain, steps = tf.constant(-1e9), tf.constant(1e9), tf.constant(0)
        while gain > tolerance and steps < max_steps:
            terms = tf.square(x[:, None] - means) / variances + tf.math.log(2 * np.pi * variances)
            joint = tf.math.log(weights) - 0.5 * tf.reduce_sum(terms, axis=-1)
            evidence = tf.reduce_logsumexp(joint, axis=1, keepdims=True)
            share = tf.exp(joint - evidence)
            mass = tf.reduce_sum(share, axis=0)[:, None] + 1e-6
            means = tf.matmul(share, x, transpose_a=True) / mass
            variances = tf.matmul(share, x * x, transpose_a=True) / mass - means**2 + 1e-3
            weights = mass[:, 0] / points
            previous, score = score, tf.reduce_mean(evidence)
            gain = score - previous
            steps += 1
        return {"means": means, "variances": variances, "weights": weights, "score": score}

    return fit, [(data,)]


def load_validation_metrics(size):
    """Metrics: evaluate a click model over a tf.data set with Keras loss, accuracy, precision and AUC."""
    examples, batch, width = {"small": (70, 32, 8), "large": (15_000, 256, 64)}[size]
    rng = np.random.default_rng(25)
    model = mlp([width, width, 1], "relu", 250)
    features = normal(rng, examples, width)
    clicks = tf.cast(model(features) + normal(rng, examples, 1) > 0, tf.float32)
    dataset = tf.data.Dataset.from_tensor_slices({"features": features, "click": clicks}).batch(batch)
    loss = keras.metrics.Mean()
    metrics = {
        "accuracy": keras.metrics.BinaryAccuracy(),
        "precision": keras.metrics.Precision(),
        "auc": keras.metrics.AUC(),
    }

    def evaluate(dataset):
        for metric in (loss, *metrics.values()):
            metric.reset_state()
        for example in dataset:
            predicted = tf.sigmoid(model(example["features"], training=False))
            loss.update_state(keras.losses.binary_crossentropy(example["click"], predicted))
            for metric in metrics.values():
                metric.update_state(example["click"], predicted)
        return {"loss": loss.result(), **{name: metric.result() for name, metric in metrics.items()}}

    return evaluate, [(dataset,)]


def load_beam_search(size):
    """Top-k decoding: beam search over a GRU language model, with growing hypotheses and a length penalty."""
    vocabulary, width, beams, limit, count = {"small": (30, 16, 3, 6, 1), "large": (3000, 128, 8, 30, 3)}[size]
    rng = np.random.default_rng(26)
    keras.utils.set_random_seed(26)
    embedding, readout = normal(rng, vocabulary, width), normal(rng, width, vocabulary, scale=4 * width**-0.5)
    cell = keras.layers.GRUCell(width)
    cell.build((None, width))
    end = 1

    def search(context):
        state = tf.tile(context[None], [beams, 1])
        tokens = tf.zeros([beams, 1], tf.int32)
        scores = tf.one_hot(0, beams, 0.0, -1e9)
        finished = tf.zeros([beams], tf.bool)
        for _ in tf.range(limit):
            tf.autograph.experimental.set_loop_options(shape_invariants=[(tokens, tf.TensorShape([beams, None]))])
            output, _ = cell(tf.gather(embedding, tokens[:, -1]), [state])
            odds = tf.nn.log_softmax(output @ readout)
            odds = tf.where(finished[:, None], tf.one_hot(end, vocabulary, 0.0, -1e9), odds)
            scores, best = tf.math.top_k(tf.reshape(scores[:, None] + odds, [-1]), beams)
            parent, word = best // vocabulary, best % vocabulary
            tokens = tf.concat([tf.gather(tokens, parent), word[:, None]], axis=1)
            state, finished = tf.gather(output, parent), word == end
            if tf.reduce_all(finished):
                break
        lengths = tf.reduce_sum(tf.cast(tokens != end, tf.float32), axis=1)
        winner = tf.argmax(scores / lengths**0.6)
        return tokens[winner], scores[winner]

    return search, [(normal(rng, width),) for _ in range(count)]


def load_adaptive_ode_solver(size):
    """Step-size control: an embedded Runge-Kutta 3(2) solver on an ensemble of Van der Pol oscillators."""
    systems, duration = {"small": (2, 0.5), "large": (1000, 12.0)}[size]
    rng = np.random.default_rng(27)
    damping = tf.constant(rng.uniform(0.5, 3.0, systems))

    def slope(y):
        return tf.stack([y[1], damping * (1 - y[0] ** 2) * y[1] - y[0]])

    def solve(y, end, tolerance=1e-4):
        t, h, rejected = tf.zeros_like(end), 0.1 * tf.ones_like(end), tf.constant(0)
        k1 = slope(y)
        while t < end:
            h = tf.minimum(h, end - t)
            k2 = slope(y + h / 2 * k1)
            k3 = slope(y + 3 * h / 4 * k2)
            trial = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
            k4 = slope(trial)
            error = h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4) / 72
            ratio = tf.reduce_max(tf.abs(error) / (tolerance * (1 + tf.abs(y))))
            if ratio <= 1:
                t, y, k1 = t + h, trial, k4
            else:
                rejected += 1
            h *= tf.clip_by_value(0.9 * (ratio + 1e-12) ** (-1 / 3), 0.2, 4.0)
        return y, rejected

    return solve, [(tf.constant(rng.standard_normal((2, systems))), tf.constant(duration, tf.float64))]


def load_image_augmentation(size):
    """Image ops: resize, crop, flip and jitter photos of mixed sizes. Draws are stateless, from the seed passed."""
    side, count = {"small": (16, 3), "large": (160, 15)}[size]
    rng = np.random.default_rng(28)
    mean, deviation = tf.constant([0.48, 0.46, 0.41]), tf.constant([0.23, 0.22, 0.22])

    def augment(photo, seed):
        seeds = tf.random.split(seed, 5)
        image = tf.image.resize(tf.image.convert_image_dtype(photo, tf.float32), [side * 5 // 4, side * 5 // 4])
        image = tf.image.stateless_random_crop(image, [side, side, 3], seeds[0])
        image = tf.image.stateless_random_flip_left_right(image, seeds[1])
        choice = tf.random.stateless_uniform([], seeds[2])
        if choice < 0.6:
            image = tf.image.stateless_random_contrast(image, 0.7, 1.3, seeds[3])
            image = tf.image.stateless_random_saturation(tf.clip_by_value(image, 0.0, 1.0), 0.7, 1.3, seeds[4])
        elif choice < 0.8:
            image = tf.image.grayscale_to_rgb(tf.image.rgb_to_grayscale(image))
        return (tf.clip_by_value(image, 0.0, 1.0) - mean) / deviation

    shapes = [(2 * side, 3 * side // 2, 3), (3 * side // 2, 2 * side, 3), (2 * side, 2 * side, 3)]
    return augment, [
        (tf.constant(rng.integers(0, 256, shapes[i % 3], dtype=np.uint8)), tf.constant([28, i])) for i in range(count)
    ]


def load_maml_meta_step(size):
    """Gradients through gradients: a MAML update over a list of sine-wave regression tasks."""
    tasks, shots, hidden, inner, count = {"small": (2, 5, 8, 1, 2), "large": (8, 20, 64, 3, 8)}[size]
    rng = np.random.default_rng(29)
    parameters = []
    for fan_in, fan_out in [(1, hidden), (hidden, hidden), (hidden, 1)]:
        parameters += [tf.Variable(normal(rng, fan_in, fan_out, scale=fan_in**-0.5)), tf.Variable(tf.zeros([fan_out]))]
    optimizer = keras.optimizers.Adam(1e-3)
    optimizer.build(parameters)

    def error(weights, x, y):
        for kernel, bias in zip(weights[:-2:2], weights[1:-2:2]):
            x = tf.tanh(x @ kernel + bias)
        return tf.reduce_mean(tf.square(x @ weights[-2] + weights[-1] - y))

    def meta_step(batch):
        with tf.GradientTape() as outer:
            losses = []
            for support, query in batch:
                fast = list(parameters)
                for _ in range(inner):
                    with tf.GradientTape() as tape:
                        tape.watch(fast)
                        loss = error(fast, *support)
                    fast = [w - 0.01 * g for w, g in zip(fast, tape.gradient(loss, fast))]
                losses.append(error(fast, *query))
            total = tf.add_n(losses) / len(losses)
        optimizer.apply_gradients(zip(outer.gradient(total, parameters), parameters))
        return total

    def task():
        height, phase = rng.uniform(0.5, 3), rng.uniform(0, np.pi)
        return [(x, height * tf.sin(x + phase)) for x in (normal(rng, shots, 1, scale=2.0) for _ in range(2))]

    return meta_step, [([task() for _ in range(tasks)],) for _ in range(count)]
