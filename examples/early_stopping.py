"""A whole training run as one graph, with early stopping that restores the best weights."""

import keras
import tensorflow as tf

import autoconvert


def fit(model, optimizer, batches, validation, epochs, patience=3):
    best_loss, best_weights, waited, history = float("inf"), None, 0, []
    for _ in range(epochs):
        for x, y in batches:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((model(x) - y) ** 2)
            optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        history.append(tf.reduce_mean((model(validation[0]) - validation[1]) ** 2))
        if history[-1] < best_loss - 1e-3:
            best_loss, waited = history[-1], 0
            best_weights = [tf.identity(weight) for weight in model.weights]
        elif (waited := waited + 1) == patience:
            break
    for weight, value in zip(model.weights, best_weights, strict=True):
        weight.assign(value)
    return best_loss, len(history)


def main(decorate=autoconvert.convert):
    keras.utils.set_random_seed(0)
    x = tf.random.stateless_normal([160, 3], [1, 2])
    y = tf.sin(x[:, :1]) + x[:, 1:2]
    batches = tf.data.Dataset.from_tensor_slices((x[:128], y[:128])).batch(32, drop_remainder=True)
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)])
    loss, epochs = decorate(fit)(model, keras.optimizers.SGD(0.1), batches, (x[128:], y[128:]), tf.constant(200))
    print(f"stopped after {epochs} epochs, at a validation loss of {loss:.3f}")
    return loss, epochs


if __name__ == "__main__":
    main()
