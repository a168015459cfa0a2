"""A real program, the source that autoconvert makes of it, and its time beside `tf.function`."""

import inspect
import timeit

import tensorflow as tf

import autoconvert


def longest_collatz(limit):
    best, best_start = 0, 1
    for start in tf.range(1, limit):
        n, steps = start, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        if steps > best:
            best, best_start = steps, start
    return best_start, best


def main():
    print(inspect.getsource(longest_collatz))
    print(autoconvert.to_code(longest_collatz))
    limit = tf.constant(100)
    for name, decorate in [("tf.function", tf.function), ("autoconvert", autoconvert.convert)]:
        function = decorate(longest_collatz)
        start, steps = function(limit)
        seconds = min(timeit.repeat(lambda: function(limit), number=1, repeat=20))  # noqa: B023
        print(f"{name}: {start} takes {steps} steps, found in {seconds * 1e3:.3f} ms")


if __name__ == "__main__":
    main()
