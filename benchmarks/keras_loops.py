"""A step of Keras's `fit` and `predict` after `install()`, beside each setting that a Keras user can pick."""

import json
import os
import subprocess
import sys
import time
from statistics import geometric_mean

ENVIRONMENTS = {
    "default": {},
    "xla": {},
    "jax": {"KERAS_BACKEND": "jax"},
    "autoconvert": {"AUTOCONVERT_COMPILE": "always"},
}
EPOCHS = 6


def step_times(engine):
    """Milliseconds for a step of the fastest epoch. Keras takes its backend on import, so this needs a new process."""
    import keras
    import numpy as np
    from workloads import models

    if engine == "autoconvert":
        import autoconvert

        autoconvert.install()
    marks, times = [], {}

    class Clock(keras.callbacks.Callback):
        def mark(self, *_, **__):
            marks.append(time.perf_counter())

        on_epoch_begin = on_epoch_end = on_predict_begin = on_predict_end = mark

    for name in (name for name in vars(models) if name.startswith("model_")):
        model, batch, steps = getattr(models, name)()
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile("adam", loss, metrics=["accuracy"], jit_compile=engine == "xla" or "auto")
        x, options = np.concatenate([batch] * steps), {"batch_size": len(batch), "verbose": 0, "callbacks": [Clock()]}
        marks.clear()
        model.fit(x, np.arange(len(x)) % 10, epochs=EPOCHS, **options)
        for _ in range(EPOCHS):
            model.predict(x, **options)
        fit, predict = np.diff(np.reshape(marks, [2, EPOCHS, 2])).min(axis=(1, 2)) * 1e3 / steps
        times |= {f"{name[6:]}, fit": fit, f"{name[6:]}, predict": predict}
    return times


def report():
    from harness import print_table

    def measure(engine):
        environment = os.environ | ENVIRONMENTS[engine]
        return json.loads(subprocess.check_output([sys.executable, __file__, engine], env=environment))

    default, xla, jax, ours = columns = list(map(measure, ENVIRONMENTS))
    rows = [[name, *(f"{column[name]:.3g}" for column in columns)] for name in ours]
    print_table(["Model, ms a step", "Default", "`jit_compile=True`", "Keras on JAX", "autoconvert"], rows)
    over_default = geometric_mean(default[name] / ours[name] for name in ours)
    over_best = geometric_mean(min(default[name], xla[name], jax[name]) / ours[name] for name in ours)
    print(f"Geometric means: {over_default:.2f}x the default, {over_best:.2f}x the best peer\n")


if __name__ == "__main__":
    print(json.dumps(step_times(sys.argv[1])))
