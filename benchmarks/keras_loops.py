"""A step of Keras's `fit` and `predict` after `install()`, beside each setting that a Keras user can pick.

Keras takes its backend on import, so each engine has a process of its own. They take turns, an epoch at a time.
"""

import os
import subprocess
import sys
import time
from statistics import geometric_mean

import keras
import numpy as np
from workloads import models

ENVIRONMENTS = {
    "default": {},
    "xla": {},
    "jax": {"KERAS_BACKEND": "jax"},
    "autoconvert": {"AUTOCONVERT_COMPILE": "always"},
}
NAMES = [name.removeprefix("model_") for name in vars(models) if name.startswith("model_")]
EPOCHS = 6


class Clock(keras.callbacks.Callback):
    def start(self, *_, **__):
        self.started = time.perf_counter()

    def stop(self, *_, **__):
        self.seconds = time.perf_counter() - self.started

    on_epoch_begin = on_predict_begin = start
    on_epoch_end = on_predict_end = stop


def step_times(engine):
    """Milliseconds a step, for each epoch in turn."""
    for name in NAMES:
        model, batch, steps = getattr(models, f"model_{name}")()
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile("adam", loss, metrics=["accuracy"], jit_compile=engine == "xla" or "auto")
        x, clock = np.concatenate([batch] * steps), Clock()
        for run, data in [(model.fit, [x, np.arange(len(x)) % 10]), (model.predict, [x])]:
            for _ in range(EPOCHS):
                run(*data, batch_size=len(batch), verbose=0, callbacks=[clock])
                yield clock.seconds * 1e3 / steps


def serve(engine):
    if engine == "autoconvert":
        import autoconvert

        autoconvert.install()
    for _, milliseconds in zip(sys.stdin, step_times(engine)):
        print(milliseconds, flush=True)


def one_epoch(process):
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def report():
    from harness import print_table

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [
        subprocess.Popen([sys.executable, __file__, engine], env=os.environ | environment, **pipes)
        for engine, environment in ENVIRONMENTS.items()
    ]
    rows = {
        f"{name}, {job}": np.min([list(map(one_epoch, processes)) for _ in range(EPOCHS)], axis=0)
        for name in NAMES
        for job in ("fit", "predict")
    }
    for process in processes:
        process.communicate()
    table = [[name, *(f"{time:.3g}" for time in row)] for name, row in rows.items()]
    print_table(["Model, ms a step", "Default", "`jit_compile=True`", "Keras on JAX", "autoconvert"], table)
    over_default = geometric_mean(row[0] / row[-1] for row in rows.values())
    over_best = geometric_mean(min(row[:-1]) / row[-1] for row in rows.values())
    print(f"Geometric means: {over_default:.2f}x the default, {over_best:.2f}x the best peer\n")


if __name__ == "__main__":
    serve(sys.argv[1])
