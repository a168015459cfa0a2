"""A training loop with branches, for any strategy. Run as a script, it is one worker of a cluster."""

import tensorflow as tf

import autoconvert


def train(strategy, decorate):
    x = tf.reshape(tf.range(32.0), [16, 2]) / 16
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    dataset = tf.data.Dataset.from_tensor_slices((x, 3 * x[:, 0])).batch(4, drop_remainder=True).with_options(options)
    with strategy.scope():
        weights = tf.Variable([0.0, 0.0])

    def step(inputs, targets):
        with tf.GradientTape() as tape:
            loss = 0.0
            for error in tf.linalg.matvec(inputs, weights) - targets:
                loss += error**2 / 2 if abs(error) < 1 else abs(error) - 0.5
        return loss, tape.gradient(loss, weights)

    @decorate
    def epochs(batches, count):
        for _ in tf.range(count):
            for batch in batches:
                loss, gradient = (strategy.reduce("SUM", part, axis=None) for part in strategy.run(step, batch))
                if loss > 0.05:
                    weights.assign_sub(0.05 * gradient)

    epochs(strategy.experimental_distribute_dataset(dataset), tf.constant(3))
    return weights.numpy().tolist()


if __name__ == "__main__":
    print(train(tf.distribute.MultiWorkerMirroredStrategy(), autoconvert.convert))
