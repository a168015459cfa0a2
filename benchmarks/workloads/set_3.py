"""Ten workloads, written by a model that had not seen the optimiser."""

import keras
import numpy as np
import tensorflow as tf

from .inputs import integers, mlp, normal


def load_gan_step(size):
    """Two players: a GAN whose generator trains every other step. The losses depend on a seeded Generator's draws."""
    batch, latent, hidden, dims, count = {"small": (16, 4, 16, 2, 2), "large": (128, 32, 256, 196, 8)}[size]
    rng = np.random.default_rng(30)

    class Gan:
        def __init__(self):
            self.generator = mlp([latent, hidden, hidden, dims], "relu", 300)
            self.critic = mlp([dims, hidden, hidden, 1], "leaky_relu", 310)
            self.generator_optimizer = keras.optimizers.Adam(2e-4, beta_1=0.5)
            self.critic_optimizer = keras.optimizers.Adam(2e-4, beta_1=0.5)
            self.generator_optimizer.build(self.generator.trainable_weights)
            self.critic_optimizer.build(self.critic.trainable_weights)
            self.criterion = keras.losses.BinaryCrossentropy(from_logits=True)
            self.random = tf.random.Generator.from_seed(30)
            self.steps = tf.Variable(0)

        def step(self, real):
            with tf.GradientTape(persistent=True) as tape:
                fake = self.generator(self.random.normal([batch, latent]), training=True)
                on_real, on_fake = self.critic(real, training=True), self.critic(fake, training=True)
                critic_loss = self.criterion(0.9 * tf.ones_like(on_real), on_real)
                critic_loss += self.criterion(tf.zeros_like(on_fake), on_fake)
                generator_loss = self.criterion(tf.ones_like(on_fake), on_fake)
            critic_gradients = tape.gradient(critic_loss, self.critic.trainable_weights)
            if self.steps % 2 == 0:
                gradients = tape.gradient(generator_loss, self.generator.trainable_weights)
                self.generator_optimizer.apply_gradients(zip(gradients, self.generator.trainable_weights))
            self.critic_optimizer.apply_gradients(zip(critic_gradients, self.critic.trainable_weights))
            self.steps.assign_add(1)
            return {"critic": critic_loss, "generator": generator_loss}

    return Gan().step, [(tf.tanh(normal(rng, batch, dims)),) for _ in range(count)]


def load_dqn_replay(size):
    """Replay buffer: store transitions, learn once warm and sync a target network. Draws are stateless."""
    capacity, envs, dims, hidden, count = {"small": (256, 8, 4, 16, 4), "large": (50_000, 32, 32, 128, 40)}[size]
    rng = np.random.default_rng(31)
    batch, choices = 2 * envs, 4

    class Agent:
        def __init__(self):
            self.online, self.target = (mlp([dims, hidden, hidden, choices], "relu", 320) for _ in range(2))
            self.optimizer = keras.optimizers.Adam(5e-4)
            self.optimizer.build(self.online.trainable_weights)
            self.memory = {
                "state": tf.Variable(tf.zeros([capacity, dims])),
                "action": tf.Variable(tf.zeros([capacity], tf.int32)),
                "reward": tf.Variable(tf.zeros([capacity])),
                "next": tf.Variable(tf.zeros([capacity, dims])),
                "done": tf.Variable(tf.zeros([capacity])),
            }
            self.seen = tf.Variable(0)

        def learn(self):
            rows = tf.random.stateless_uniform([batch], [31, self.seen], 0, tf.minimum(self.seen, capacity), tf.int32)
            drawn = {name: tf.gather(column, rows) for name, column in self.memory.items()}
            future = tf.reduce_max(self.target(drawn["next"]), axis=1)
            goal = drawn["reward"] + 0.99 * (1 - drawn["done"]) * future
            with tf.GradientTape() as tape:
                value = tf.reduce_sum(self.online(drawn["state"]) * tf.one_hot(drawn["action"], choices), axis=1)
                loss = keras.losses.huber(goal, value)
            weights = self.online.trainable_weights
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
            return loss

        def observe(self, transitions):
            rows = (self.seen + tf.range(envs)) % capacity
            for name, column in self.memory.items():
                column.scatter_nd_update(rows[:, None], transitions[name])
            self.seen.assign_add(envs)
            loss = tf.constant(0.0)
            if self.seen >= batch:
                loss = self.learn()
            if self.seen % (4 * envs) == 0:
                for old, new in zip(self.target.weights, self.online.weights):
                    old.assign(new)
            return loss

    def transitions():
        return {
            "state": normal(rng, envs, dims),
            "action": integers(rng, choices, envs),
            "reward": normal(rng, envs),
            "next": normal(rng, envs, dims),
            "done": tf.constant(rng.uniform(size=envs) < 0.05, tf.float32),
        }

    return Agent().observe, [(transitions(),) for _ in range(count)]


def load_sinkhorn_transport(size):
    """Optimal transport: log-domain Sinkhorn iterations between point clouds, checked every fifth sweep."""
    left, right, dims, count = {"small": (12, 16, 2, 1), "large": (300, 400, 8, 3)}[size]
    rng = np.random.default_rng(32)

    def distance(x, y, blur=0.3):
        cost = tf.reduce_sum(x**2, 1)[:, None] + tf.reduce_sum(y**2, 1) - 2 * tf.matmul(x, y, transpose_b=True)
        f, g = tf.zeros([left]), tf.zeros([right])
        for sweep in tf.range(1, 101):
            previous = f
            f = -blur * (tf.reduce_logsumexp((g - cost) / blur, axis=1) + float(np.log(left)))
            g = -blur * (tf.reduce_logsumexp((f[:, None] - cost) / blur, axis=0) + float(np.log(right)))
            if sweep % 5 == 0 and tf.reduce_max(tf.abs(f - previous)) < 1e-3:
                break
        plan = tf.exp((f[:, None] + g - cost) / blur)
        return tf.reduce_sum(plan * cost), left * plan @ y

    return distance, [
        (normal(rng, left, dims, scale=0.6), 0.3 + normal(rng, right, dims, scale=0.6)) for _ in range(count)
    ]


def load_option_pricing(size):
    """Monte Carlo: price and delta of an Asian call under stochastic volatility, with stateful random ops."""
    paths, steps = {"small": (2000, 4), "large": (40_000, 24)}[size]
    rate, correlation, dt = 0.02, -0.6, 1 / steps

    def price(spot, strike):
        with tf.GradientTape() as tape:
            tape.watch(spot)
            level, variance, history = spot * tf.ones([paths]), tf.fill([paths], 0.04), []
            for step in range(steps):
                shock = tf.random.normal([paths], seed=2 * step)
                other = correlation * shock + (1 - correlation**2) ** 0.5 * tf.random.normal([paths], seed=2 * step + 1)
                spread = tf.sqrt(variance * dt)
                level *= tf.exp((rate - variance / 2) * dt + spread * shock)
                variance = tf.nn.relu(variance + 1.5 * (0.04 - variance) * dt + 0.3 * spread * other)
                history.append(level)
            payoff = tf.nn.relu(tf.reduce_mean(tf.stack(history), axis=0) - strike)
            value = tf.exp(-rate) * tf.reduce_mean(payoff)
        return value, tape.gradient(value, spot)

    return price, [(tf.constant(1.0), tf.constant(strike)) for strike in (0.95, 1.05)]


def load_physics_informed_step(size):
    """Input derivatives: train a network on the residual of Burgers' equation, using nested tapes."""
    points, hidden, depth, count = {"small": (32, 8, 2, 2), "large": (2000, 32, 4, 5)}[size]
    rng = np.random.default_rng(34)
    network = mlp([2, *[hidden] * depth, 1], "tanh", 340)
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.ExponentialDecay(1e-3, 100, 0.9))
    optimizer.build(network.trainable_weights)

    def solution(x, t):
        return network(tf.stack([x, t], axis=1))[:, 0]

    def residual(x, t):
        with tf.GradientTape() as second:
            second.watch(x)
            with tf.GradientTape() as first:
                first.watch([x, t])
                u = solution(x, t)
            u_x, u_t = first.gradient(u, [x, t])
        return u_t + u * u_x - 0.01 * second.gradient(u_x, x)

    def step(x, t):
        edge_x, edge_t = x[: points // 8], t[: points // 8]
        with tf.GradientTape() as tape:
            errors = [
                residual(x, t),
                solution(edge_x, tf.zeros_like(edge_x)) + tf.sin(np.pi * edge_x),
                solution(tf.sign(edge_x), edge_t),
            ]
            losses = [tf.reduce_mean(tf.square(error)) for error in errors]
            total = sum(losses)
        optimizer.apply_gradients(zip(tape.gradient(total, network.trainable_weights), network.trainable_weights))
        return losses

    return step, [tuple(tf.constant(rng.uniform(low, 1, points), tf.float32) for low in (-1, 0)) for _ in range(count)]


def load_diffusion_sampler(size):
    """Generative sampling: deterministic DDIM steps with classifier-free guidance."""
    batch, dims, hidden, steps = {"small": (4, 4, 16, 5), "large": (64, 64, 256, 40)}[size]
    rng = np.random.default_rng(35)
    denoiser = mlp([dims + 32, hidden, hidden, dims], "silu", 350)
    classes = normal(rng, 11, 16)  # The last row stands for "no class".
    signal = tf.constant(np.cumprod(1 - np.linspace(1e-4, 0.008, 1000)), tf.float32)
    stride = 1000 // steps

    def predict_noise(x, t, labels):
        angles = tf.cast(t, tf.float32) * tf.exp(-tf.range(8.0))
        clock = tf.tile(tf.concat([tf.sin(angles), tf.cos(angles)], 0)[None], [batch, 1])
        return x + 0.1 * denoiser(tf.concat([x, clock, tf.gather(classes, labels)], axis=1), training=False)

    def sample(x, labels, guidance):
        for t in tf.range(999, 0, -stride):
            noise = predict_noise(x, t, labels)
            if guidance > 1:
                plain = predict_noise(x, t, tf.fill([batch], 10))
                noise = plain + guidance * (noise - plain)
            clean = tf.clip_by_value((x - tf.sqrt(1 - signal[t]) * noise) / tf.sqrt(signal[t]), -1.0, 1.0)
            following = signal[t - stride] if t >= stride else tf.constant(1.0)
            x = tf.sqrt(following) * clean + tf.sqrt(1 - following) * noise
        return x

    return sample, [(normal(rng, batch, dims), integers(rng, 10, batch), guidance) for guidance in (1.0, 3.0)]


def load_mixture_of_experts(size):
    """Routing: send each token to its two best experts and scatter their answers back."""
    tokens, width, number, count = {"small": (12, 8, 3, 2), "large": (1024, 64, 8, 10)}[size]
    rng = np.random.default_rng(36)

    class Mixture(tf.Module):
        def __init__(self):
            super().__init__()
            self.router = tf.Variable(normal(rng, width, number, scale=width**-0.5))
            self.experts = [mlp([width, 4 * width, width], "relu", 360 + 3 * i) for i in range(number)]
            self.usage = tf.Variable(tf.zeros([number], tf.int32), trainable=False)

        def forward(self, x):
            odds = tf.nn.softmax(x @ self.router)
            gates, chosen = tf.math.top_k(odds, 2)
            gates /= tf.reduce_sum(gates, axis=1, keepdims=True)
            output = x
            for i, expert in enumerate(self.experts):
                places = tf.where(chosen == i)
                if tf.shape(places)[0] > 0:
                    answer = expert(tf.gather(x, places[:, 0])) * tf.gather_nd(gates, places)[:, None]
                    output = tf.tensor_scatter_nd_add(output, places[:, :1], answer)
            load = tf.math.bincount(tf.reshape(chosen, [-1]), minlength=number, maxlength=number)
            self.usage.assign_add(load)
            return output, number * tf.reduce_sum(tf.reduce_mean(odds, 0) * tf.cast(load, tf.float32)) / (2 * tokens)

    return Mixture().forward, [(normal(rng, tokens, width),) for _ in range(count)]


def load_personalised_pagerank(size):
    """Sparse matrices: power iteration on a link graph from a few seed pages, then the best-ranked pages."""
    pages, links, count = {"small": (60, 240, 1), "large": (20_000, 150_000, 4)}[size]
    rng = np.random.default_rng(37)
    pairs = np.unique(rng.integers(0, pages, (links, 2)), axis=0)
    degree = np.bincount(pairs[:, 1], minlength=pages)
    graph = tf.SparseTensor(pairs, (1 / degree[pairs[:, 1]]).astype(np.float32), [pages, pages])

    def rank(graph, seeds):
        restart = tf.scatter_nd(seeds[:, None], tf.ones([len(seeds), 1]), [pages, 1]) / len(seeds)
        scores, change = restart, tf.constant(1.0)
        while change > 1e-4:
            followed = 0.85 * tf.sparse.sparse_dense_matmul(graph, scores)
            updated = tf.reshape(followed + (1 - tf.reduce_sum(followed)) * restart, [pages, 1])
            scores, change = updated, tf.norm(updated - scores, ord=1)
        return scores[:, 0], tf.math.top_k(scores[:, 0], 10).values

    return rank, [(graph, integers(rng, pages, 3)) for _ in range(count)]


def load_adversarial_attack(size):
    """Input optimisation: projected gradient ascent on images until a classifier gets them all wrong."""
    batch, side, filters, limit, count = {"small": (2, 8, 4, 4, 1), "large": (16, 28, 16, 10, 2)}[size]
    rng = np.random.default_rng(38)
    init = keras.initializers.HeNormal
    model = keras.Sequential(
        [
            keras.Input((side, side, 1)),
            keras.layers.Conv2D(filters, 3, padding="same", activation="elu", kernel_initializer=init(0)),
            keras.layers.AveragePooling2D(2),
            keras.layers.Conv2D(2 * filters, 3, padding="same", activation="elu", kernel_initializer=init(1)),
            keras.layers.Flatten(),
            keras.layers.Dense(10, kernel_initializer=init(2)),
        ]
    )

    def lengths(x):
        return tf.sqrt(tf.reduce_sum(x * x, axis=[1, 2, 3], keepdims=True) + 1e-12)

    def attack(images, labels, radius):
        altered, fooled = images, tf.zeros([batch], tf.bool)
        for _ in tf.range(limit):
            with tf.GradientTape() as tape:
                tape.watch(altered)
                logits = model(altered, training=False)
                loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            gradient = tape.gradient(loss, altered)
            fooled = tf.argmax(logits, axis=1) != labels
            if tf.reduce_all(fooled):
                break
            change = altered - images + 0.2 * radius * gradient / lengths(gradient)
            change *= tf.minimum(1.0, radius / lengths(change))
            altered = tf.where(fooled[:, None, None, None], altered, tf.clip_by_value(images + change, 0.0, 1.0))
        return altered, tf.reduce_mean(tf.cast(fooled, tf.float32))

    batches = [tf.sigmoid(normal(rng, batch, side, side, 1)) for _ in range(count)]
    return attack, [(images, tf.argmax(model(images), axis=1), tf.constant(0.3)) for images in batches]


def load_volume_rendering(size):
    """Neural fields: render rays in chunks through a positional encoding, an MLP and alpha compositing."""
    rays, chunk, samples, hidden, octaves = {"small": (16, 8, 8, 16, 3), "large": (1536, 256, 32, 64, 6)}[size]
    rng = np.random.default_rng(39)
    field = mlp([3 + 6 * octaves, hidden, hidden, hidden, 4], "relu", 390)

    def encode(points):
        parts = [points]
        for octave in range(octaves):
            for wave in (tf.sin, tf.cos):
                parts.append(wave(2.0**octave * points))
        return tf.concat(parts, axis=-1)

    def render(origin, directions):
        directions = tf.math.l2_normalize(directions, axis=-1)
        depths = tf.linspace(1.0, 4.0, samples)
        colours, distances = [], []
        for start in range(0, rays, chunk):
            points = origin + directions[start : start + chunk, None] * depths[:, None]
            raw = tf.reshape(field(encode(tf.reshape(points, [-1, 3]))), [-1, samples, 4])
            opacity = 1 - tf.exp(-tf.nn.softplus(raw[..., 3]) * (depths[1] - depths[0]))
            weights = opacity * tf.math.cumprod(1 - opacity + 1e-10, axis=1, exclusive=True)
            colours.append(tf.reduce_sum(weights[..., None] * tf.sigmoid(raw[..., :3]), axis=1))
            distances.append(tf.reduce_sum(weights * depths, axis=1))
        return tf.concat(colours, axis=0), tf.concat(distances, axis=0)

    return render, [(normal(rng, 3), normal(rng, rays, 3)) for _ in range(2)]
