"""Trains a policy on Gymnasium's CartPole with REINFORCE, under one decorator.

The simulator, NumPy's random numbers and the progress bar run in Python. The policy and its update run as graphs.
"""

import time
from collections.abc import Callable

import gymnasium
import keras
import numpy as np
import tensorflow as tf
from tqdm import trange

import autoconvert


def main(decorate: Callable = autoconvert.convert, episodes: int = 200) -> list[int]:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    env = gymnasium.make("CartPole-v1", max_episode_steps=200)
    policy = keras.Sequential([keras.Input([4]), keras.layers.Dense(32, "tanh"), keras.layers.Dense(2)])
    optimizer = keras.optimizers.Adam(0.01)

    @decorate
    def train() -> list[int]:
        lengths = []
        for episode in (bar := trange(episodes)):
            state, _ = env.reset(seed=episode)
            states, actions, is_over = [], [], False
            while not is_over:
                chance_of_right = tf.nn.softmax(policy(state[None]))[0, 1]
                action = int(rng.random() < chance_of_right.numpy())
                states.append(state)
                actions.append(action)
                state, _, has_fallen, is_out_of_time, _ = env.step(action)
                is_over = has_fallen or is_out_of_time

            # Each step earns 1, so the return is a geometric sum over the steps that are left.
            returns = (1 - 0.99 ** np.arange(len(states), 0, -1)).astype("float32")
            advantages = (returns - returns.mean()) / returns.std()
            inputs, choices = np.array(states), np.array(actions)
            with tf.GradientTape() as tape:
                surprise = tf.nn.sparse_softmax_cross_entropy_with_logits(choices, policy(inputs))
                loss = tf.reduce_mean(surprise * advantages)
            optimizer.apply(tape.gradient(loss, policy.trainable_variables), policy.trainable_variables)

            lengths.append(len(states))
            bar.set_postfix(length=f"{np.mean(lengths[-20:]):.0f}", refresh=False)
        return lengths

    return train()


if __name__ == "__main__":
    for name, decorator in (("Eager", lambda function: function), ("Converted", autoconvert.convert)):
        start = time.perf_counter()
        lengths = main(decorator)
        print(f"{name}: {sum(lengths) / (time.perf_counter() - start):.0f} steps a second, last episode {lengths[-1]}")
