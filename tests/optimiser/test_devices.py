"""Devices, name scopes and `tf.distribute`. There are two logical CPUs, and a GPU is used if there is one."""

import json
import os
import socket
import subprocess
import sys
import types

import pytest
import tensorflow as tf
from distributed_training import train
from oracle import agrees, assert_agrees, assert_same, c

from autoconvert import convert, explain


def other_device():
    return (tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU"))[-1].name


def grow(x):
    while x < 100:
        x = x * 3 if x > 2 else x + 1
    return x


@pytest.mark.parametrize("jit_compile", [False, None])
def test_call_follows_the_device_scope(jit_compile, compile_at_once):
    f = convert(grow, jit_compile=jit_compile)
    for device in (tf.config.list_logical_devices("CPU")[0].name, other_device()):
        with tf.device(device):
            result = f(c(1.0))
        assert result == 243 and result.backing_device.endswith(device)


def test_blocks_inherit_device_and_name_scope(compile_at_once):
    @convert
    def f(x):
        with tf.device(other_device()), tf.name_scope("outer"):
            return grow(x)

    assert f(c(1.0)) == 243 and f(c(1.0)).backing_device.endswith(other_device())
    library = f.get_concrete_function(c(1.0)).graph.as_graph_def().library
    nodes = [
        node for function in library.function for node in function.node_def if node.op in ("Mul", "Less", "Greater")
    ]
    assert len(nodes) == 3
    assert all(
        other_device().endswith(node.device) and node.device and node.name.startswith("outer/") for node in nodes
    )
    assert explain(f, c(1.0)).compiled == "nothing"


def test_mirrored_strategy():
    assert_same(
        train(tf.distribute.get_strategy(), lambda f: f),
        train(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), convert),
    )


def test_converted_step_passed_to_a_strategy():
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    assert strategy.experimental_local_results(strategy.run(convert(grow), (c(1.0),))) == (243, 243)


def test_two_workers():
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    script = os.path.join(os.path.dirname(__file__), "distributed_training.py")
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    configurations = [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in range(2)
    ]
    workers = [
        subprocess.Popen([sys.executable, script], env={**direct, "TF_CONFIG": text}, stdout=subprocess.PIPE)
        for text in configurations
    ]
    try:
        weights = [json.loads(worker.communicate(timeout=150)[0]) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert_same(weights, [train(tf.distribute.get_strategy(), lambda f: f)] * 2)


@agrees
def test_state_that_replicas_use_is_guarded_and_written_back(jit):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    settings = types.SimpleNamespace(scale=2.0, mode="idle")

    def step(x):
        settings.mode = "busy"
        return x * settings.scale

    f = jit(lambda x: strategy.reduce("SUM", strategy.run(step, (x,)), None))
    first = f(c(1.0))
    settings.scale, settings.mode = 3.0, "idle"
    second = f(c(1.0))
    settings.mode = "idle"
    return first, second, f(c(1.0)), settings.mode


@agrees
def test_each_replica_and_each_strategy_has_its_own_trace(jit):
    f = jit(lambda x: x + tf.distribute.get_replica_context().replica_id_in_sync_group)
    strategies = (tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"][:count]) for count in (2, 1))
    return [strategy.experimental_local_results(strategy.run(lambda: f(c(10)))) for strategy in strategies]


def test_variables_on_two_devices(compile_at_once):
    with tf.device(other_device()):
        far = tf.Variable(1.0)
    near = tf.Variable(2.0)

    def f(x):
        for _ in range(45):
            x = tf.sin(x) + 0.5
        return x * far + near

    assert explain(assert_agrees(f, (c(1.0),), (c(2.0),)), c(1.0)).compiled == "parts"
