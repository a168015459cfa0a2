"""Ten workloads, written by a model that had not seen the optimiser."""

import keras
import numpy as np
import tensorflow as tf

from .inputs import integers, mlp, normal


def load_boosted_trees(size):
    """Histograms: fit gradient-boosted oblivious trees to binned features, one level at a time."""
    rows, features, bins, depth, trees = {"small": (100, 4, 8, 2, 3), "large": (3000, 12, 32, 4, 8)}[size]
    rng = np.random.default_rng(40)

    def best_split(binned, leaf, leaves, statistics):
        cells = (leaf[:, None] * features + tf.range(features)) * bins + binned
        repeated = tf.tile(statistics[:, None], [1, features, 1])
        histogram = tf.math.unsorted_segment_sum(repeated, cells, leaves * features * bins)
        left = tf.cumsum(tf.reshape(histogram, [leaves, features, bins, 2]), axis=2)
        right = left[:, :, -1:] - left
        gain = sum(side[..., 0] ** 2 / (side[..., 1] + 1.0) for side in (left, right))
        best = tf.argmax(tf.reshape(tf.reduce_sum(gain, axis=0), [-1]), output_type=tf.int32)
        return best // bins, best % bins

    def fit(binned, labels):
        logits = tf.zeros_like(labels)
        losses = tf.TensorArray(tf.float32, size=trees)
        for tree in tf.range(trees):
            p = tf.sigmoid(logits)
            statistics = tf.stack([labels - p, p * (1 - p)], axis=1)
            leaf = tf.zeros([rows], tf.int32)
            for level in range(depth):
                feature, threshold = best_split(binned, leaf, 2**level, statistics)
                leaf = 2 * leaf + tf.cast(binned[:, feature] > threshold, tf.int32)
            totals = tf.math.unsorted_segment_sum(statistics, leaf, 2**depth)
            logits += 0.3 * tf.gather(totals[:, 0] / (totals[:, 1] + 1.0), leaf)
            losses = losses.write(tree, tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)))
        return logits, losses.stack()

    binned = rng.integers(0, bins, (rows, features))
    x = 2 * binned / bins - 1
    labels = x @ rng.standard_normal(features) + 2 * x[:, 0] * x[:, 1] + rng.standard_normal(rows) > 0
    return fit, [(tf.constant(binned, tf.int32), tf.constant(labels, tf.float32))]


def load_gaussian_process_fit(size):
    """Kernel methods: float64 steps on a Gaussian process's marginal likelihood, differentiating a Cholesky factor."""
    points, dims, count = {"small": (16, 2, 2), "large": (256, 6, 5)}[size]
    rng = np.random.default_rng(41)

    class GaussianProcess(tf.Module):
        def __init__(self):
            super().__init__()
            self.log_lengths = tf.Variable(np.zeros(dims))
            self.log_variance = tf.Variable(0.0, dtype=tf.float64)
            self.log_noise = tf.Variable(-2.0, dtype=tf.float64)

        def kernel(self, x):
            scaled = x / tf.exp(self.log_lengths)
            r = tf.sqrt(3 * tf.reduce_sum(tf.square(scaled[:, None] - scaled), axis=-1) + 1e-12)
            return tf.exp(self.log_variance) * (1 + r) * tf.exp(-r)

        def loss(self, x, y):
            noise = tf.exp(self.log_noise) * tf.eye(len(x), dtype=tf.float64)
            factor = tf.linalg.cholesky(self.kernel(x) + noise)
            whitened = tf.linalg.triangular_solve(factor, y[:, None])
            return tf.reduce_mean(whitened**2) / 2 + tf.reduce_mean(tf.math.log(tf.linalg.diag_part(factor)))

        def step(self, x, y):
            with tf.GradientTape() as tape:
                loss = self.loss(x, y)
            for variable, gradient in zip(self.trainable_variables, tape.gradient(loss, self.trainable_variables)):
                variable.assign_sub(0.2 * gradient)
            return loss, tf.exp(self.log_lengths)

    x = rng.uniform(-2, 2, (points, dims))
    y = np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] + 0.2 * rng.standard_normal(points)
    return GaussianProcess().step, [(tf.constant(x), tf.constant(y))] * count


def load_genetic_knapsack(size):
    """Evolutionary search: tournaments, crossover, mutation and elitism on bit strings. Draws are stateless."""
    members, items, generations = {"small": (16, 12, 5), "large": (512, 128, 50)}[size]
    rng = np.random.default_rng(42)
    elite = members // 8
    children = members - elite

    def fitness(population, values, weights, capacity):
        packed = tf.cast(population, tf.int32)
        excess = tf.maximum(tf.reduce_sum(packed * weights, axis=1) - capacity, 0)
        return tf.reduce_sum(packed * values, axis=1) - 5 * excess

    def tournament(population, scores, seed):
        entrants = tf.random.stateless_uniform([children, 3], seed, 0, members, tf.int32)
        winners = tf.gather(entrants, tf.argmax(tf.gather(scores, entrants), axis=1), batch_dims=1)
        return tf.gather(population, winners)

    def evolve(values, weights, capacity, seed):
        population = tf.random.stateless_uniform([members, items], [seed, 0]) < 0.3
        scores = fitness(population, values, weights, capacity)
        stale = tf.constant(0)
        for generation in tf.range(1, generations + 1):
            seeds = tf.random.split([seed, generation], 4)
            mothers, fathers = tournament(population, scores, seeds[0]), tournament(population, scores, seeds[1])
            cuts = tf.random.stateless_uniform([children, 1], seeds[2], 1, items, tf.int32)
            offspring = tf.where(tf.range(items) < cuts, mothers, fathers)
            rate = 3.0 / items if stale > 2 else 1.0 / items
            offspring ^= tf.random.stateless_uniform([children, items], seeds[3]) < rate
            order = tf.argsort(scores, direction="DESCENDING", stable=True)
            record = scores[order[0]]
            population = tf.concat([tf.gather(population, order[:elite]), offspring], axis=0)
            scores = fitness(population, values, weights, capacity)
            if tf.reduce_max(scores) > record:
                stale = tf.constant(0)
            else:
                stale += 1
        return population[tf.argmax(scores)], tf.reduce_max(scores)

    values, weights = 1 + integers(rng, 100, items), 1 + integers(rng, 50, items)
    return evolve, [(values, weights, tf.reduce_sum(weights) // 3, tf.constant(42))]


def load_dynamic_time_warping(size):
    """Alignment tables: classify series by their nearest template, filling warping costs by anti-diagonals."""
    length, number, channels, count = {"small": (10, 4, 2, 2), "large": (96, 48, 3, 5)}[size]
    rng = np.random.default_rng(43)
    templates = tf.cumsum(normal(rng, number, length, channels, scale=0.3), axis=1)
    labels = integers(rng, 5, number)
    far, band = 1e9, length // 3

    def shifted(diagonal):
        return tf.pad(diagonal[:, :-1], [[0, 0], [1, 0]], constant_values=far)

    def classify(series):
        i = tf.range(length)
        older = tf.fill([number, length], far)
        last = tf.where(i == 0, tf.norm(templates[:, :1] - series[0], axis=-1), far)
        for k in tf.range(1, 2 * length - 1):
            j = k - i
            inside = (j >= 0) & (j < length) & (tf.abs(i - j) <= band)
            cost = tf.norm(templates - tf.gather(series, tf.clip_by_value(j, 0, length - 1)), axis=-1)
            cheapest = tf.minimum(tf.minimum(last, shifted(last)), shifted(older))
            older, last = last, tf.where(inside, cost + cheapest, far)
        distances = last[:, -1]
        return labels[tf.argmin(distances)], distances

    return classify, [(templates[i] + normal(rng, length, channels, scale=0.2),) for i in range(count)]


def load_contrastive_accumulation(size):
    """Gradient accumulation: a two-tower contrastive model that updates its weights every fourth micro-batch."""
    batch, words, vocabulary, width, count = {"small": (8, 5, 50, 16, 4), "large": (128, 24, 2000, 128, 16)}[size]
    rng = np.random.default_rng(44)

    class Trainer:
        def __init__(self):
            self.image_tower = mlp([2 * width, 2 * width, width], "gelu", 440)
            self.text_tower = mlp([width, 2 * width, width], "gelu", 445)
            init = keras.initializers.RandomNormal(stddev=0.5, seed=449)
            self.embedding = keras.layers.Embedding(vocabulary, width, embeddings_initializer=init)
            self.embedding.build()
            parts = (self.image_tower, self.text_tower, self.embedding)
            self.weights = [weight for part in parts for weight in part.trainable_weights]
            self.totals = [tf.Variable(tf.zeros(weight.shape), trainable=False) for weight in self.weights]
            self.optimizer = keras.optimizers.SGD(0.02, momentum=0.9, global_clipnorm=1.0)
            self.optimizer.build(self.weights)
            self.pending = tf.Variable(0)

        def loss(self, images, tokens):
            mask = tf.cast(tokens > 0, tf.float32)[..., None]
            pooled = tf.reduce_sum(self.embedding(tokens) * mask, axis=1) / tf.reduce_sum(mask, axis=1)
            text = tf.math.l2_normalize(self.text_tower(pooled), axis=1)
            image = tf.math.l2_normalize(self.image_tower(images), axis=1)
            logits = tf.matmul(image, text, transpose_b=True) / 0.1
            matches = tf.range(tf.shape(logits)[0])
            both = [tf.nn.sparse_softmax_cross_entropy_with_logits(matches, z) for z in (logits, tf.transpose(logits))]
            return tf.reduce_mean(both)

        def step(self, images, tokens):
            with tf.GradientTape() as tape:
                loss = self.loss(images, tokens)
            for total, gradient in zip(self.totals, tape.gradient(loss, self.weights)):
                total.assign_add(tf.convert_to_tensor(gradient))
            self.pending.assign_add(1)
            if self.pending == 4:
                self.optimizer.apply_gradients(
                    [(total / 4, weight) for total, weight in zip(self.totals, self.weights)]
                )
                for total in self.totals:
                    total.assign(tf.zeros_like(total))
                self.pending.assign(0)
            return loss

    def captions():
        present = np.arange(words) < rng.integers(2, words + 1, (batch, 1))
        return tf.constant(rng.integers(1, vocabulary, (batch, words)) * present, tf.int32)

    return Trainer().step, [(normal(rng, batch, 2 * width), captions()) for _ in range(count)]


def load_point_cloud_registration(size):
    """Geometry: iterative closest points, masking out distant matches and solving each pose by SVD."""
    points, count = {"small": (30, 1), "large": (800, 3)}[size]
    rng = np.random.default_rng(45)

    def rigid_fit(source, target):
        source_centre, target_centre = tf.reduce_mean(source, axis=0), tf.reduce_mean(target, axis=0)
        _, u, v = tf.linalg.svd(tf.matmul(source - source_centre, target - target_centre, transpose_a=True))
        rotation = tf.matmul(v, u, transpose_b=True)
        if tf.linalg.det(rotation) < 0:
            rotation = tf.matmul(v * [1.0, 1.0, -1.0], u, transpose_b=True)
        return rotation, target_centre - tf.linalg.matvec(rotation, source_centre)

    def register(scan, model):
        rotation, offset, error = tf.eye(3), tf.zeros([3]), tf.constant(np.inf)
        for _ in tf.range(30):
            moved = tf.matmul(scan, rotation, transpose_b=True) + offset
            scores = tf.reduce_sum(model**2, axis=1) - 2 * tf.matmul(moved, model, transpose_b=True)
            matched = tf.gather(model, tf.argmin(scores, axis=1))
            gaps = tf.norm(moved - matched, axis=1)
            previous, error = error, tf.reduce_mean(gaps)
            if tf.abs(previous - error) < 1e-4:
                break
            close = gaps < 2.5 * error
            rotation, offset = rigid_fit(tf.boolean_mask(scan, close), tf.boolean_mask(matched, close))
        return {"rotation": rotation, "offset": offset, "error": error}

    model = rng.standard_normal((points, 3)) * [1.5, 1.0, 0.5]

    def scan():
        angle = rng.uniform(0.2, 0.35)
        turn = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
        return tf.constant(model @ turn + rng.normal(0, 0.1, 3) + rng.normal(0, 0.01, model.shape), tf.float32)

    return register, [(scan(), tf.constant(model, tf.float32)) for _ in range(count)]


def load_portfolio_backtest(size):
    """Event-driven time series: a momentum strategy with rolling windows, trading costs and a drawdown stop."""
    days, assets, window, picks, count = {"small": (25, 6, 5, 2, 1), "large": (750, 200, 60, 20, 2)}[size]
    rng = np.random.default_rng(46)

    def target_weights(recent):
        volatility = tf.math.reduce_std(recent, axis=0)
        chosen = tf.math.top_k(tf.reduce_mean(recent, axis=0) / volatility, picks).indices
        weights = tf.scatter_nd(chosen[:, None], 1 / tf.gather(volatility, chosen), [assets])
        return weights / tf.reduce_sum(weights)

    def backtest(prices, fee=0.001, stop=0.05):
        returns = prices[1:] / prices[:-1] - 1
        held, cash, peak, trades = tf.zeros([assets]), tf.constant(1.0), tf.constant(1.0), tf.constant(0)
        curve = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        for day in tf.range(window, len(returns)):
            held *= 1 + returns[day]
            wealth = cash + tf.reduce_sum(held)
            peak = tf.maximum(peak, wealth)
            if wealth < (1 - stop) * peak:
                cash += (1 - fee) * tf.reduce_sum(held)
                held, peak = tf.zeros_like(held), cash
                trades += 1
            elif day % 5 == 0:
                wanted = 0.98 * wealth * target_weights(returns[day - window : day])
                cash = wealth - tf.reduce_sum(wanted) - fee * tf.reduce_sum(tf.abs(wanted - held))
                held = wanted
                trades += 1
            curve = curve.write(day - window, wealth)
        equity = curve.stack()
        daily = equity[1:] / equity[:-1] - 1
        return {
            "equity": equity,
            "sharpe": 252**0.5 * tf.reduce_mean(daily) / tf.math.reduce_std(daily),
            "trades": trades,
        }

    def prices():
        moves = rng.normal(5e-4, 0.008, (days, 1)) + rng.normal(0, 0.015, (days, assets))
        return tf.constant(100 * np.exp(np.cumsum(moves, axis=0)), tf.float32)

    return backtest, [(prices(),) for _ in range(count)]


def load_quantisation_calibration(size):
    """Model compression: prune each layer by magnitude, then search clipping ranges for its 4-bit weights."""
    batch, widths, ratios = {
        "small": (8, [8, 16, 4], (1.0, 0.8, 0.6)),
        "large": (128, [128, 256, 256, 256, 32], (1.0, 0.9, 0.8, 0.7, 0.6, 0.5)),
    }[size]
    rng = np.random.default_rng(47)
    model = mlp(widths, "relu", 470)

    def prune(kernel, sparsity):
        magnitudes = tf.sort(tf.reshape(tf.abs(kernel), [-1]))
        return tf.where(tf.abs(kernel) >= magnitudes[int(sparsity * len(magnitudes))], kernel, 0.0)

    def quantise(kernel, ratio):
        step = ratio * tf.reduce_max(tf.abs(kernel), axis=0) / 7 + 1e-8
        return step * tf.clip_by_value(tf.round(kernel / step), -7, 7)

    def calibrate(x, sparsity):
        report = []
        for layer in model.layers:
            reference = tf.matmul(x, layer.kernel)
            pruned = prune(layer.kernel, sparsity)
            best, best_error, best_ratio = pruned, tf.constant(np.inf), tf.constant(1.0)
            for ratio in ratios:
                candidate = quantise(pruned, ratio)
                error = tf.reduce_mean(tf.square(x @ candidate - reference))
                if error < best_error:
                    best, best_error, best_ratio = candidate, error, tf.constant(ratio)
            report.append({"ratio": best_ratio, "error": best_error})
            x = layer.activation(x @ best + layer.bias)
        return x, report

    x = normal(rng, batch, widths[0])
    return calibrate, [(x, sparsity) for sparsity in (0.25, 0.5)]


def load_connected_components(size):
    """Integer image analysis: threshold a micrograph, spread labels through its blobs and measure each of them."""
    side, cells, count = {"small": (16, 3, 1), "large": (192, 70, 3)}[size]
    rng = np.random.default_rng(48)

    def label(mask):
        background = side * side
        labels = tf.where(mask, tf.reshape(tf.range(background), [side, side]), background)
        changed = tf.constant(True)
        while changed:
            padded = tf.pad(labels, [[1, 1], [1, 1]], constant_values=background)
            lowest = labels
            for row, column in [(0, 1), (2, 1), (1, 0), (1, 2)]:
                lowest = tf.minimum(lowest, padded[row : row + side, column : column + side])
            lowest = tf.where(mask, lowest, background)
            labels, changed = lowest, tf.reduce_any(lowest != labels)
        return labels

    def measure(image, least_area=4):
        smooth = tf.nn.avg_pool2d(image[None, :, :, None], 3, 1, "SAME")[0, :, :, 0]
        mask = smooth > tf.reduce_mean(smooth) + tf.math.reduce_std(smooth)
        pixels = tf.where(mask)
        names, blob, areas = tf.unique_with_counts(tf.gather_nd(label(mask), pixels))
        centres = tf.math.unsorted_segment_mean(tf.cast(pixels, tf.float32), blob, tf.size(names))
        brightness = tf.math.unsorted_segment_max(tf.gather_nd(image, pixels), blob, tf.size(names))
        kept = areas >= least_area
        return areas[kept], centres[kept], brightness[kept]

    def micrograph():
        y, x = np.mgrid[:side, :side]
        spots = sum(np.exp(-((y - a) ** 2 + (x - b) ** 2) / (side / 8)) for a, b in rng.uniform(0, side, (cells, 2)))
        return tf.constant(spots + rng.normal(0, 0.05, spots.shape), tf.float32)

    return measure, [(micrograph(),) for _ in range(count)]


def load_streaming_anomaly_detector(size):
    """Online serving: score sensor batches with an autoencoder, keeping running statistics and a debounced alarm."""
    batch, sensors, hidden, count = {"small": (4, 6, 8, 4), "large": (64, 48, 96, 120)}[size]
    rng = np.random.default_rng(49)

    class RunningMoments:
        def __init__(self, shape):
            self.mean, self.variance = tf.Variable(tf.zeros(shape)), tf.Variable(tf.ones(shape))

        def standardise(self, x):
            return (x - self.mean) * tf.math.rsqrt(self.variance + 1e-6)

        def update(self, x, rate=0.05):
            mean, variance = tf.nn.moments(x, axes=[0])
            self.mean.assign_add(rate * (mean - self.mean))
            self.variance.assign_add(rate * (variance - self.variance))

    class Detector:
        def __init__(self):
            self.autoencoder = mlp([sensors, hidden, sensors // 3, hidden, sensors], "tanh", 490)
            self.inputs, self.errors = RunningMoments([sensors]), RunningMoments([])
            self.streak = tf.Variable(0)

        def score(self, readings):
            readings = tf.where(tf.math.is_nan(readings), self.inputs.mean, readings)
            x = self.inputs.standardise(readings)
            residual = tf.square(self.autoencoder(x, training=False) - x)
            errors = tf.reduce_mean(residual, axis=1)
            scores = self.errors.standardise(errors)
            if tf.reduce_mean(scores) > 3:
                self.streak.assign_add(1)
            else:
                self.streak.assign(0)
                self.inputs.update(readings)
                self.errors.update(errors)
            return {"scores": scores, "alarm": self.streak >= 2, "suspect": tf.argmax(tf.reduce_sum(residual, axis=0))}

    def readings(i):
        values = rng.standard_normal((batch, sensors))
        if i % 20 in (2, 3):
            values[:, rng.integers(sensors)] += 20
        values[rng.uniform(size=values.shape) < 0.02] = np.nan
        return tf.constant(values, tf.float32)

    return Detector().score, [(readings(i),) for i in range(count)]
