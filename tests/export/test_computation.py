"""`Computation`. Most files in `computations/` were written by TensorFlow Federated 0.87.

Release 0.1 wrote those in `release_0_1/`, and `malformed_recursive.pb` is damaged on purpose.
"""

import pathlib
import random
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_values, c

from autoconvert import Computation, convert, run_tensorflow


def saved(name):
    return (pathlib.Path(__file__).parent / "computations" / f"{name}.pb").read_bytes()


def accumulate(n):
    total = tf.Variable(10)
    for i in tf.range(n):
        if i % 2 == 0:
            total.assign_add(i)
    return total


@pytest.mark.parametrize(
    ("name", "signature", "arg", "result"),
    [
        ("add_one", "(int32 -> int32)", 10, 11),
        (
            "struct_with_variable",
            "(<a=float32[?],b=int32> -> <y=float32[?],n=int32>)",
            {"a": [1, 2], "b": 3},
            {"y": [2.0, 4.0], "n": 4},
        ),
        ("no_parameter", "( -> <int32,str>)", None, (7, b"seven")),
    ],
)
def test_files_of_tensorflow_federated(name, signature, arg, result):
    computation = Computation.from_bytes(Computation.from_bytes(saved(name)).to_bytes())
    assert str(computation.type_signature) == signature
    assert_values([run_tensorflow(computation, arg), run_tensorflow(computation, arg)], [result, result])


def test_round_trip_with_fresh_variables():
    computation = Computation.from_bytes(Computation.from_function(accumulate, tf.int32).to_bytes())
    assert [run_tensorflow(computation, 5), run_tensorflow(computation, 5), computation(c(3))] == [16, 16, 12]
    assert isinstance(run_tensorflow(computation, 0), np.int32)
    assert convert(lambda n: computation(n) + computation(n))(c(5)) == 32


def test_outside_tensors_and_variables_are_copied_in():
    table, weight = tf.range(500.0), tf.Variable(2.0)
    computation = Computation.from_function(
        lambda i, x: weight.assign_add(x) * table[i], {"i": tf.int32, "x": tf.float32}
    )
    assert str(computation.type_signature.parameter) == "<i=int32,x=float32>"
    computation = Computation.from_bytes(computation.to_bytes())
    assert [computation(i=4, x=1.0), run_tensorflow(computation, (4, 1.0)), weight] == [12, 12, 2]


def test_stamps_are_independent():
    computation, graph = Computation.from_function(accumulate, tf.int32), tf.Graph()
    (first_init, first), (second_init, second) = computation.stamp(3, graph), computation.stamp(5, graph)
    nothing, eleven = Computation.from_bytes(saved("add_one")).stamp(10, graph)
    assert nothing.type == "NoOp" and not nothing.control_inputs
    with tf.compat.v1.Session(graph=graph) as session:
        session.run([first_init, second_init])
        assert [session.run(first), session.run(second), session.run(eleven)] == [12, 16, 11]


def test_computation_inside_another():
    inner = Computation.from_function(accumulate, tf.int32)
    outer = Computation.from_bytes(Computation.from_function(lambda n: [inner(n), inner(n + 2)], tf.int32).to_bytes())
    assert run_tensorflow(outer, 3) == run_tensorflow(outer, 3) == (12, 16)
    assert outer.stamp(3, tf.Graph())[0].control_inputs


@pytest.mark.parametrize(
    "arg", [None, 1, {"a": [1]}, {"a": [1], "c": 1}, {"a": 1.0, "b": 1}, {"a": [1], "b": 0.5}, {"a": [1], "b": 2**40}]
)
def test_wrong_argument(arg):
    with pytest.raises(TypeError, match="arg"):
        run_tensorflow(Computation.from_bytes(saved("struct_with_variable")), arg)


@pytest.mark.parametrize(
    "reach",
    [
        tf.io.read_file,
        lambda path: tf.io.matching_files(path)[0],
        lambda path: tf.numpy_function(bytes, [path], tf.string, stateful=False),
        lambda path: next(iter(tf.data.TextLineDataset(path))),
        lambda path: tf.print(path, output_stream="file:///dev/null") or path,
    ],
)
def test_ops_that_reach_outside_are_refused_in_nested_functions(reach):
    data = Computation.from_function(lambda path: reach(path) if path != "" else path, tf.string).to_bytes()
    with pytest.raises(ValueError, match="files, the network or Python"):
        Computation.from_bytes(data)
    assert str(Computation.from_bytes(data, trusted=True).type_signature.parameter) == "str"


def test_truncated_bytes_and_unsupported_types():
    data = saved("add_one")
    for length in range(0, len(data) - 40, 7):
        with pytest.raises(ValueError, match="truncated"):
            Computation.from_bytes(data[:length])
    with pytest.raises(ValueError, match="sequence"):
        Computation.from_bytes(data + b"\x0a\x06\x0a\x04\x12\x02\x1a\x00")


def test_damaged_bytes_load_or_raise_value_error():
    rng, refused = random.Random(0), 0
    samples = [saved("struct_with_variable"), Computation.from_function(accumulate, tf.int32).to_bytes()]
    for _ in range(400):
        data = bytearray(rng.choice(samples))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.randrange(128)
        try:
            Computation.from_bytes(data)
        except ValueError:
            refused += 1
    assert refused > 100


def test_files_of_release_0_1_open():
    halvings, scaled = (Computation.from_bytes(saved(f"release_0_1/{name}")) for name in ("halvings", "scaled"))
    assert run_tensorflow(halvings, 8.0) == 3
    assert run_tensorflow(scaled, {"values": [1, 2, 9], "limit": 5}) == {"total": 9, "count": 2}


@pytest.mark.parametrize("trusted", [False, True])
def test_function_that_calls_itself_is_malformed(trusted):
    with pytest.raises(ValueError, match="calls itself"):
        Computation.from_bytes(saved("malformed_recursive"), trusted)


def test_wrong_graphs_load_or_raise_value_error():
    script = pathlib.Path(__file__).with_name("wrong_graphs.py")
    done = subprocess.run([sys.executable, script, "0", "400"], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and 0 < int(done.stdout.split()[1]) < 400, done.stderr[-500:]


def test_computation_with_a_call_and_a_check_inside_a_converted_function():
    def checked(x):
        if x < 0:
            raise ValueError("negative")
        return tf.function(tf.square, autograph=False)(x)

    data = Computation.from_function(checked, tf.float32).to_bytes()
    computation = Computation.from_bytes(data)
    assert str(pathlib.Path(__file__).parent).encode() not in data
    assert convert(lambda x: computation(x) + 1, fullgraph=True)(c(3.0)) == 10
