"""Whole programs from machine learning and numerical work, written as ordinary eager TensorFlow."""

import collections
import dataclasses

import keras
import numpy as np
import tensorflow as tf
from oracle import agrees, agrees_merging


def normal(rng, *shape, scale=1.0):
    return tf.constant(scale * rng.standard_normal(shape), tf.float32)


@agrees
def test_greedy_decode_kv_cache(jit):
    """Greedy decoding of a two-layer attention model with a growing key/value cache."""
    rng = np.random.default_rng(0)
    vocab, width, eos = 7, 8, 0
    embedding, positions = normal(rng, vocab, width), normal(rng, 16, width)
    unembedding = normal(rng, width, vocab)
    layers = [{name: normal(rng, width, width, scale=0.3) for name in "qkv"} for _ in range(2)]

    def attend(layer, cache, x):
        cache["k"] = tf.concat([cache["k"], x @ layer["k"]], axis=0)
        cache["v"] = tf.concat([cache["v"], x @ layer["v"]], axis=0)
        scores = tf.matmul(x @ layer["q"], cache["k"], transpose_b=True) / width**0.5
        return x + tf.nn.softmax(scores) @ cache["v"]

    @jit
    def generate(token, max_new_tokens):
        caches = [{"k": tf.zeros([0, width]), "v": tf.zeros([0, width])} for _ in layers]
        tokens = [token]
        for position in range(max_new_tokens):
            x = (embedding[tokens[-1]] + positions[position])[None]
            for layer, cache in zip(layers, caches):
                x = attend(layer, cache, x)
            tokens.append(tf.argmax((x @ unembedding)[0], output_type=tf.int32))
            if tokens[-1] == eos:
                break
        return tf.stack(tokens), caches[-1]["k"]

    return [generate(tf.constant(token), tf.constant(limit)) for token, limit in [(1, 10), (4, 10), (1, 5)]]


@agrees
def test_speculative_accept(jit):
    """The accept/reject step of speculative decoding: the accepted prefix plus one corrected token."""
    rng = np.random.default_rng(1)

    @jit
    def verify(draft_tokens, draft_probs, target_probs, seed):
        coins = tf.random.stateless_uniform(tf.shape(draft_tokens), seed)
        accepted = []
        for i, token in enumerate(draft_tokens):
            if coins[i] * draft_probs[i, token] > target_probs[i, token]:
                residual = tf.nn.relu(target_probs[i] - draft_probs[i])
                accepted.append(tf.argmax(residual, output_type=tf.int32))
                break
            accepted.append(token)
        else:
            accepted.append(tf.argmax(target_probs[-1], output_type=tf.int32))
        return tf.stack(accepted), len(accepted) - 1

    logits = normal(rng, 5, 6, scale=2.0)
    results = []
    for noise in ([0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 6.0, 6.0], [6.0, 6.0, 6.0, 6.0]):
        draft = tf.nn.softmax(logits[:4] + tf.constant(noise)[:, None] * normal(rng, 4, 6))
        tokens = tf.argmax(draft, axis=1, output_type=tf.int32)
        results.append(verify(tokens, draft, tf.nn.softmax(logits), tf.constant([3, 7])))
    return results


@agrees
def test_lstm_gradients(jit):
    """Loss and weight gradients of an LSTM run over the first `length` steps of a sequence."""
    rng = np.random.default_rng(2)

    class LSTMCell(tf.Module):
        def __init__(self, features, units):
            super().__init__()
            self.units = units
            self.kernel = tf.Variable(normal(rng, features + units, 4 * units, scale=0.4))
            self.bias = tf.Variable(tf.zeros([4 * units]))

        def __call__(self, x, state):
            h, c = state
            i, f, g, o = tf.split(tf.concat([x, h], axis=1) @ self.kernel + self.bias, 4, axis=1)
            c = tf.sigmoid(f + 1) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.sigmoid(o) * tf.tanh(c)
            return h, (h, c)

    cell = LSTMCell(3, 4)

    @jit
    def loss_and_gradients(inputs, targets, length):
        with tf.GradientTape() as tape:
            state = (tf.zeros([2, cell.units]), tf.zeros([2, cell.units]))
            outputs = []
            for t in tf.range(length):
                output, state = cell(inputs[t], state)
                outputs.append(output)
            loss = tf.reduce_mean(tf.square(tf.stack(outputs) - targets[:length]))
        return loss, tape.gradient(loss, cell.trainable_variables)

    inputs, targets = normal(rng, 6, 2, 3), normal(rng, 6, 2, 4)
    return [loss_and_gradients(inputs, targets, tf.constant(length)) for length in (6, 2)]


@agrees
def test_adaptive_rk45(jit):
    """The Van der Pol oscillator in float64, by Runge-Kutta-Fehlberg with step size control."""
    tableau = [
        [],
        [1 / 4],
        [3 / 32, 9 / 32],
        [1932 / 2197, -7200 / 2197, 7296 / 2197],
        [439 / 216, -8, 3680 / 513, -845 / 4104],
        [-8 / 27, 2, -3544 / 2565, 1859 / 4104, -11 / 40],
    ]
    fifth = [16 / 135, 0, 6656 / 12825, 28561 / 56430, -9 / 50, 2 / 55]
    fourth = [25 / 216, 0, 1408 / 2565, 2197 / 4104, -1 / 5, 0]

    def attempt(f, y, h):
        slopes = []
        for row in tableau:
            slopes.append(f(y + h * sum(a * k for a, k in zip(row, slopes))))
        high = y + h * sum(b * k for b, k in zip(fifth, slopes))
        low = y + h * sum(b * k for b, k in zip(fourth, slopes))
        return high, tf.norm(high - low)

    @jit
    def solve(y, mu, t_end, tolerance=1e-4):
        def van_der_pol(y):
            return tf.stack([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]])

        t, h = 0.0, 0.5
        stats = {"accepted": 0, "rejected": 0}
        while t < t_end - 1e-9:
            h = min(h, t_end - t)
            proposal, error = attempt(van_der_pol, y, h)
            if error <= tolerance:
                t += h
                y = proposal
                stats["accepted"] += 1
            else:
                stats["rejected"] += 1
            h *= min(4.0, max(0.1, 0.9 * (tolerance / error) ** 0.2))
        return y, stats

    y0, t_end = tf.constant([2.0, 0.0], tf.float64), tf.constant(2.0, tf.float64)
    return [solve(y0, tf.constant(mu, tf.float64), t_end) for mu in (0.2, 3.0)]


@agrees_merging
def test_newton_backtracking(jit):
    """Ridge logistic regression by Newton's method with an Armijo backtracking line search."""
    rng = np.random.default_rng(3)
    features = normal(rng, 12, 3)
    labels = tf.constant(rng.choice([-1.0, 1.0], 12), tf.float32)

    @dataclasses.dataclass
    class Solution:
        x: tf.Tensor
        iterations: int
        converged: bool

    def objective(w):
        margins = labels * tf.linalg.matvec(features, w)
        return tf.reduce_mean(tf.nn.softplus(-margins)) + 0.01 * tf.reduce_sum(w * w)

    def derivatives(w):
        with tf.GradientTape(persistent=True) as outer:
            outer.watch(w)
            with tf.GradientTape() as inner:
                inner.watch(w)
                value = objective(w)
            gradient = inner.gradient(value, w)
        return value, gradient, outer.jacobian(gradient, w, experimental_use_pfor=False)

    def line_search(w, direction, value, slope):
        step = 1
        while objective(w + step * direction) > value + 0.1 * step * slope:
            step /= 2
        return step

    @jit
    def minimize(w, max_iterations):
        for iteration in range(max_iterations):
            value, gradient, hessian = derivatives(w)
            if tf.norm(gradient) < 5e-3:
                return Solution(w, iteration, True)
            direction = -tf.linalg.solve(hessian, gradient[:, None])[:, 0]
            w += line_search(w, direction, value, tf.tensordot(gradient, direction, 1)) * direction
        return Solution(w, max_iterations, False)

    near, far = tf.zeros([3]), tf.constant([4.0, -5.0, 3.0])
    return [minimize(near, tf.constant(8)), minimize(far, tf.constant(8)), minimize(far, tf.constant(1))]


@agrees
def test_sinkhorn(jit):
    """Entropic optimal transport in the log domain, iterated until the row marginals match."""
    rng = np.random.default_rng(4)

    @jit
    def sinkhorn(cost, a, b, epsilon):
        f, g = tf.zeros_like(a), tf.zeros_like(b)
        error = float("inf")
        iterations = 0
        while error > 1e-2 and iterations < 50:
            f = epsilon * (tf.math.log(a) - tf.reduce_logsumexp((g[None] - cost) / epsilon, axis=1))
            g = epsilon * (tf.math.log(b) - tf.reduce_logsumexp((f[:, None] - cost) / epsilon, axis=0))
            plan = tf.exp((f[:, None] + g[None] - cost) / epsilon)
            error = tf.reduce_sum(tf.abs(tf.reduce_sum(plan, axis=1) - a))
            iterations += 1
        return plan, tf.reduce_sum(plan * cost), iterations

    cost = tf.constant(rng.uniform(size=(4, 5)), tf.float32)
    a, b = tf.fill([4], 1 / 4), tf.fill([5], 1 / 5)
    return [sinkhorn(cost, a, b, tf.constant(epsilon)) for epsilon in (1.0, 0.08)]


@agrees
def test_non_max_suppression(jit):
    """Greedy non-maximum suppression over a shrinking list of candidate boxes."""
    rng = np.random.default_rng(5)

    def area(boxes):
        return tf.reduce_prod(tf.nn.relu(boxes[..., 2:] - boxes[..., :2]), axis=-1)

    def iou(box, others):
        corners = [tf.maximum(box[:2], others[:, :2]), tf.minimum(box[2:], others[:, 2:])]
        overlap = area(tf.concat(corners, axis=1))
        return overlap / (area(box) + area(others) - overlap)

    @jit
    def suppress(boxes, scores, threshold):
        order = tf.argsort(scores, direction="DESCENDING")
        keep = []
        while len(order) > 0:
            best, rest = order[0], order[1:]
            keep.append(best)
            order = rest[iou(boxes[best], tf.gather(boxes, rest)) < threshold]
        return tf.gather(boxes, keep), tf.gather(scores, keep)

    corners = rng.uniform(0, 1, (8, 2))
    boxes = tf.constant(np.hstack([corners, corners + rng.uniform(0.6, 1, (8, 2))]), tf.float32)
    scores = tf.constant(rng.uniform(size=8), tf.float32)
    return [suppress(boxes, scores, tf.constant(threshold)) for threshold in (0.1, 0.5)]


@agrees
def test_viterbi(jit):
    """The most likely state path of a hidden Markov model, by following back-pointers."""
    rng = np.random.default_rng(6)
    transitions = tf.nn.log_softmax(normal(rng, 4, 4))

    @jit
    def viterbi(emissions, length):
        score = emissions[0]
        backpointers = []
        for emission in emissions[1:length]:
            candidates = score[:, None] + transitions
            backpointers.append(tf.argmax(candidates, axis=0))
            score = tf.reduce_max(candidates, axis=0) + emission
        path = [tf.argmax(score)]
        for pointers in reversed(backpointers):
            path.append(pointers[path[-1]])
        return tf.stack(path[::-1]), tf.reduce_max(score)

    return [viterbi(normal(rng, 7, 4, scale=2.0), tf.constant(length)) for length in (7, 4, 1)]


@agrees
def test_kalman_filter(jit):
    """A constant-velocity Kalman filter object that skips missing readings and gates outliers."""

    class KalmanFilter:
        def __init__(self):
            self.dynamics = tf.constant([[1.0, 1.0], [0.0, 1.0]])
            self.sensor = tf.constant([[1.0, 0.0]])
            self.mean = tf.zeros([2, 1])
            self.covariance = 4 * tf.eye(2)
            self.outliers = 0

        def predict(self):
            self.mean = self.dynamics @ self.mean
            self.covariance = self.dynamics @ self.covariance @ tf.transpose(self.dynamics) + 0.05 * tf.eye(2)

        def update(self, reading):
            innovation = reading - (self.sensor @ self.mean)[0, 0]
            variance = (self.sensor @ self.covariance @ tf.transpose(self.sensor))[0, 0] + 0.5
            if innovation**2 > 9 * variance:
                self.outliers += 1
                return 0.0
            gain = self.covariance @ tf.transpose(self.sensor) / variance
            self.mean += gain * innovation
            self.covariance -= gain @ self.sensor @ self.covariance
            return -0.5 * (innovation**2 / variance + tf.math.log(2 * np.pi * variance))

    @jit
    def track(readings):
        kalman = KalmanFilter()
        log_likelihood = 0.0
        for reading in readings:
            kalman.predict()
            if tf.math.is_nan(reading):
                continue
            log_likelihood += kalman.update(reading)
        return kalman.mean, kalman.covariance, kalman.outliers, log_likelihood

    clean, faulty = [1.1, 2.0, 2.8, 4.2, 5.1, 5.9], [0.9, np.nan, 3.1, 40.0, np.nan, 6.2]
    return [track(tf.constant(clean)), track(tf.constant(faulty))]


@agrees
def test_hamiltonian_monte_carlo(jit):
    """The mean and acceptance rate of a Hamiltonian Monte Carlo chain on a correlated Gaussian."""
    precision = tf.constant([[2.0, 0.8], [0.8, 1.0]])

    def potential(q):
        with tf.GradientTape() as tape:
            tape.watch(q)
            energy = 0.5 * tf.tensordot(q, tf.linalg.matvec(precision, q), 1)
        return energy, tape.gradient(energy, q)

    def leapfrog(q, p, step_size, steps):
        for _ in tf.range(steps):
            p -= 0.5 * step_size * potential(q)[1]
            q += step_size * p
            p -= 0.5 * step_size * potential(q)[1]
        return q, p

    def hamiltonian(q, p):
        return potential(q)[0] + 0.5 * tf.reduce_sum(p * p)

    @jit
    def sample(q, step_size, leapfrog_steps, draws):
        total = tf.zeros_like(q)
        accepted = 0
        for i in tf.range(draws):
            p = tf.random.stateless_normal([2], [i, 0])
            new_q, new_p = leapfrog(q, p, step_size, leapfrog_steps)
            coin = tf.random.stateless_uniform([], [i, 1])
            if tf.math.log(coin) < hamiltonian(q, p) - hamiltonian(new_q, new_p):
                q = new_q
                accepted += 1
            total += q
        return total / float(draws), accepted / draws

    start = tf.constant([1.0, -1.0])
    return [
        sample(start, tf.constant(0.2), tf.constant(3), tf.constant(6)),
        sample(start, tf.constant(1.2), tf.constant(2), tf.constant(9)),
    ]


@agrees
def test_policy_rollout(jit):
    """One episode of a linear policy in a pendulum environment object that persists between calls."""
    Transition = collections.namedtuple("Transition", "observation action reward")

    class Pendulum:
        def __init__(self):
            self.state = None
            self.total_steps = 0

        def reset(self, state):
            self.state = state
            return state

        def step(self, action):
            angle, velocity = tf.unstack(self.state)
            torque = 3.0 if action == 1 else -3.0
            velocity += 0.1 * (9.8 * tf.sin(angle) + torque)
            angle += 0.1 * velocity
            self.state = tf.stack([angle, velocity])
            self.total_steps += 1
            return self.state, tf.cos(angle), abs(angle) > 0.6

    env = Pendulum()

    @jit
    def rollout(weights, start, horizon):
        observation = env.reset(start)
        trajectory = []
        done = False
        while not done and len(trajectory) < horizon:
            action = tf.argmax(tf.linalg.matvec(weights, observation))
            next_observation, reward, done = env.step(action)
            trajectory.append(Transition(observation, action, reward))
            observation = next_observation
        return {
            "observations": tf.stack([step.observation for step in trajectory]),
            "actions": tf.stack([step.action for step in trajectory]),
            "return": sum(step.reward for step in trajectory),
        }

    balancing = tf.constant([[1.0, 0.3], [-1.0, -0.3]])
    episodes = [rollout(weights, tf.constant([0.1, 0.0]), tf.constant(10)) for weights in (balancing, -balancing)]
    return episodes, env.state, env.total_steps


@agrees
def test_keras_early_stopping(jit):
    """Training a Keras model over a dataset, with early stopping that restores the best weights."""
    rng = np.random.default_rng(7)
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(4, activation="tanh"), keras.layers.Dense(1)])
    model.set_weights([0.5 * rng.standard_normal(weight.shape) for weight in model.weights])
    optimizer = keras.optimizers.SGD(0.05, momentum=0.5)
    mean_squared_error = keras.losses.MeanSquaredError()
    x = normal(rng, 16, 3)
    y = x @ normal(rng, 3, 1)
    dataset = tf.data.Dataset.from_tensor_slices((x[:12], y[:12])).batch(4)

    @jit
    def fit(x_valid, y_valid, epochs, patience=2):
        best_loss, best_weights, wait = float("inf"), None, 0
        history = []
        for _ in tf.range(epochs):
            for inputs, targets in dataset:
                with tf.GradientTape() as tape:
                    loss = mean_squared_error(targets, model(inputs, training=True))
                optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
            history.append(mean_squared_error(y_valid, model(x_valid)))
            if history[-1] < best_loss - 1e-3:
                best_loss, wait = history[-1], 0
                best_weights = [tf.identity(weight) for weight in model.weights]
            else:
                wait += 1
                if wait >= patience:
                    break
        if best_weights is not None:
            for weight, value in zip(model.weights, best_weights):
                weight.assign(value)
        return best_loss, tf.stack(history)

    results = [fit(x[12:], -y[12:], tf.constant(5)), fit(x[12:], y[12:], tf.constant(5))]
    return results, model.get_weights(), optimizer.iterations


@agrees
def test_dynamic_loss_scaling(jit):
    """A float16 training step that skips the update and halves the loss scale on overflow."""

    class LossScaler:
        def __init__(self):
            self.scale = tf.Variable(1024.0)
            self.good_steps = tf.Variable(0)

        def update(self, finite):
            if not finite:
                self.scale.assign(self.scale / 2)
                self.good_steps.assign(0)
            elif self.good_steps.assign_add(1) == 2:
                self.scale.assign(self.scale * 2)
                self.good_steps.assign(0)

    # Small dyadic values keep the float16 arithmetic exact.
    params = {"w": tf.Variable([[0.5], [-0.25]]), "b": tf.Variable([0.25])}
    scaler = LossScaler()

    @jit
    def train_step(x, y):
        with tf.GradientTape() as tape:
            half = {name: tf.cast(value, tf.float16) for name, value in params.items()}
            prediction = tf.cast(tf.cast(x, tf.float16) @ half["w"] + half["b"], tf.float32)
            loss = tf.reduce_mean(tf.abs(prediction - y))
            scaled_loss = loss * scaler.scale
        gradients = {name: g / scaler.scale for name, g in tape.gradient(scaled_loss, params).items()}
        finite = all(tf.reduce_all(tf.math.is_finite(g)) for g in gradients.values())
        if finite:
            for name, gradient in gradients.items():
                params[name].assign_sub(0.125 * gradient)
        scaler.update(finite)
        return loss, finite, tf.identity(scaler.scale)

    x, y = tf.constant([[1.0, 2.0], [1.0, -1.0]]), tf.constant([[-2.0], [-3.0]])
    return [train_step(x * gain, y) for gain in (1.0, 256.0, 1.0, 1.0)], params


@agrees
def test_mixture_of_experts(jit):
    """Top-1 expert routing that skips idle experts and drops the tokens beyond an expert's capacity."""
    rng = np.random.default_rng(8)
    router = normal(rng, 4, 3)
    experts = [(normal(rng, 4, 6, scale=0.5), normal(rng, 6, 4, scale=0.5)) for _ in range(3)]

    @jit
    def route(tokens, capacity=3):
        gates = tf.nn.softmax(tokens @ router)
        choice = tf.argmax(gates, axis=1)
        output = tokens
        dropped = 0
        for index, (up, down) in enumerate(experts):
            rows = tf.where(choice == index)
            if len(rows) == 0:
                continue
            if len(rows) > capacity:
                dropped += len(rows) - capacity
                rows = rows[:capacity]
            update = tf.nn.gelu(tf.gather_nd(tokens, rows) @ up) @ down
            output = tf.tensor_scatter_nd_add(output, rows, update * tf.gather_nd(gates[:, index], rows)[:, None])
        return output, dropped

    return [route(normal(rng, 6, 4)), route(normal(rng, 1, 4) + normal(rng, 6, 4, scale=0.05))]


@agrees
def test_tokenise_in_dataset(jit):
    """Lines packed into one token stream, by a dataset map function that drops comments and masks numbers."""
    words = ["the", "cat", "sat", "on", "mat", "dog", "ate"]
    separator, unknown, number = 0, 1, 2
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, tf.range(3, 3 + len(words))), unknown)

    def tokenise(line):
        tokens = tf.strings.split(tf.strings.lower(line))
        length = 0
        for token in tokens:
            if token == "#":
                break
            length += 1
        tokens = tokens[:length]
        return tf.where(tf.strings.regex_full_match(tokens, "[0-9]+"), number, table.lookup(tokens))

    @jit
    def encode(lines):
        stream = tf.zeros([0], tf.int32)
        for ids in tf.data.Dataset.from_tensor_slices(lines).map(tokenise):
            if len(ids) > 0:
                stream = tf.concat([stream, ids, [separator]], axis=0)
        return stream

    return [
        encode(tf.constant(["The cat sat", "on the mat", "the dog ate"])),
        encode(tf.constant(["# header", "the dog ate 12 biscuits", "cat # sat on"])),
    ]


@agrees
def test_tree_range_query(jit):
    """The keys of a binary search tree that lie in an interval, found with an explicit stack."""
    keys = tf.constant([50, 30, 70, 20, 40, 60, 80, 35, 65])
    left = tf.constant([1, 3, 5, -1, 7, -1, -1, -1, -1])
    right = tf.constant([2, 4, 6, -1, -1, 8, -1, -1, -1])

    @jit
    def query(low, high):
        stack = [(0, 0)]
        found = []
        deepest = 0
        while stack:
            node, depth = stack.pop()
            deepest = max(deepest, depth)
            key = keys[node]
            if low <= key <= high:
                found.append(key)
            if key < high and right[node] >= 0:
                stack.append((right[node], depth + 1))
            if key > low and left[node] >= 0:
                stack.append((left[node], depth + 1))
        return tf.convert_to_tensor(found, tf.int32), deepest

    return [query(tf.constant(low), tf.constant(high)) for low, high in [(33, 66), (75, 99), (1, 5)]]
