"""Times our compiled code on an accelerator that has JAX and no TensorFlow, beside that of `jit_compile=True`.

python benchmarks/accelerator.py export FOLDER   # with TensorFlow
python benchmarks/accelerator.py time FOLDER     # with JAX
"""

import os
import pathlib
import pickle
import re
import sys
import time
from statistics import geometric_mean

import numpy as np

LARGEST = 2**22


def export(folder):
    os.environ["AUTOCONVERT_COMPILE"] = "always"
    import tensorflow as tf
    from workloads import core, set_1, set_2

    import autoconvert
    from autoconvert.operators.base import tf_private
    from autoconvert.optimiser import costs

    # On an accelerator nothing is left to TensorFlow's kernels for being large.
    costs.Cost.is_kernel_bound = lambda cost, is_part: False
    run, calls = tf_private.FlatFunction.run, []
    tf_private.FlatFunction.run = lambda *args: (calls.append(args), run(*args))[1]

    def value_of(tensor):
        spec = tensor.dtype == tf.resource and tf_private.variable_spec(tensor)
        return np.asarray(tf.raw_ops.ReadVariableOp(resource=tensor, dtype=spec.dtype) if spec else tensor)

    def lowered(load, jit_compile):
        function, arguments = load("large")
        staged = autoconvert.convert(function, jit_compile=jit_compile)
        staged(*arguments[0]), staged(*arguments[0])
        function, inputs, _ = calls[-1]
        return function.lower(inputs, "stablehlo"), list(map(value_of, inputs))

    for name, load in (entry for module in (core, set_1, set_2) for entry in vars(module).items()):
        if name.startswith("load_"):
            function, arguments = load("large")
            if autoconvert.explain(function, *arguments[0]).compiled != "all":
                continue
            try:
                data = pickle.dumps([lowered(load, None), lowered(load, True)])
            except ValueError, tf.errors.OpError:
                print(f"{name}: jit_compile=True fails")
                continue
            if len(data) < LARGEST:
                (folder / name.removeprefix("load_")).write_bytes(data)


def parameters(text, values):
    """XLA has made constants of some inputs."""
    signature = re.search(r"@main\((.*?)\)( ->| \{)", text, re.S)[1]
    remaining = iter(values)
    for sizes in re.findall(r"tensor<((?:\d+x)*)\w+>", signature):
        yield next(value for value in remaining if value.shape == tuple(map(int, sizes.split("x")[:-1])))


def microseconds(text, values):
    import jax.extend

    jax.config.update("jax_enable_x64", True)
    backend = jax.extend.backend.get_backend()
    executable, values = backend.compile_and_load(text, backend.local_devices()[:1]), list(parameters(text, values))
    times = []
    for _ in range(30):
        inputs = jax.block_until_ready(list(map(jax.device_put, values)))
        start = time.perf_counter()
        jax.block_until_ready(executable.execute(inputs))
        times.append(time.perf_counter() - start)
    return min(times) * 1e6


def report(folder):
    gains = []
    print("| Workload | Ours, µs | `jit_compile=True`, µs |\n| --- | --- | --- |")
    for path in sorted(folder.iterdir()):
        ours, theirs = (microseconds(*module) for module in pickle.loads(path.read_bytes()))
        gains.append(theirs / ours)
        print(f"| {path.name} | {ours:.0f} | {theirs:.0f} |", flush=True)
    print(f"Geometric mean: {geometric_mean(gains):.2f}x")


if __name__ == "__main__":
    {"export": export, "time": report}[sys.argv[1]](pathlib.Path(sys.argv[2]))
