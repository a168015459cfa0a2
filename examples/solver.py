"""Newton's method with a line search, which returns a dataclass or raises the user's own exception."""

import dataclasses

import tensorflow as tf

import autoconvert


@dataclasses.dataclass
class Root:
    x: tf.Tensor
    iterations: int


class NoConvergence(Exception):
    pass


def solve(target, x, limit):
    def residual(x):
        return x * x - target

    for iteration in range(limit):
        if abs(residual(x)) < 1e-10:
            return Root(x, iteration)
        step = residual(x) / (2 * x)
        while abs(residual(x - step)) > abs(residual(x)) and abs(step) > 1e-12:
            step /= 2
        x -= step
    raise NoConvergence(f"the residual is still {float(residual(x)):.1f}")


def main(decorate=autoconvert.convert):
    function, outcomes = decorate(solve), []
    for target in (2.0, -2.0):
        try:
            outcomes.append(function(tf.constant(target, tf.float64), tf.constant(5.0, tf.float64), tf.constant(30)))
        except NoConvergence as error:
            outcomes.append(str(error))
    print(*outcomes, sep="\n")
    return outcomes


if __name__ == "__main__":
    main()
