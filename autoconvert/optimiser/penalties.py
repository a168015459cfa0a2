"""How much longer XLA takes than TensorFlow's kernel on a CPU, in microseconds, for the ops where it is slower.

The rates are fitted to the benchmarks' large workloads.
"""

import math

from ..operators.base.tf_private import Operation, Tensor
from .table import PRODUCTS

#: For each multiply-add.
_PRODUCT = 0.0000005
_CONVOLUTIONS = {"Conv2D": 0.000003, "Conv2DBackpropInput": 0.000003, "Conv2DBackpropFilter": 0.000008}
#: Inside a branch or a loop, XLA does a convolution's gradient with a naive loop.
_NESTED_GRADIENT = 0.0005
#: For each element of the first operand. The rules have quicker forms for most pools and depthwise convolutions.
_PER_ELEMENT = dict.fromkeys(["Sin", "Cos", "Tan", "MaxPool", "AvgPool"], 0.008)
_PER_ELEMENT |= {"MaxPoolGrad": 0.02, "DepthwiseConv2dNative": 0.02}
#: XLA goes over the whole matrix for each column.
_PER_ELEMENT_AND_COLUMN = {"Cholesky": 0.003, "MatrixTriangularSolve": 0.0002}
#: For each element, where `top_k` keeps so many that it is a sort.
_SORT = 0.13


def penalty(op: Operation, inputs: list[Tensor], outputs: list[Tensor], is_nested: bool) -> float:
    if not (inputs and outputs):
        return 0.0
    tensors, elements = [*inputs, *outputs], inputs[0].shape.num_elements()
    if op.type in PRODUCTS or op.type == "Einsum":
        # For a product of matrices, each of the three sizes occurs in two of the three shapes.
        batch = math.prod(outputs[0].shape[:-2]) if op.type != "Einsum" else 1
        return _PRODUCT * (math.prod(tensor.shape.num_elements() for tensor in tensors) / max(batch, 1)) ** 0.5
    if op.type in _CONVOLUTIONS:
        # Whichever of the three ops it is, it has a filter, and an image with the output's channels.
        kernel = tensors[3 if op.type == "Conv2DBackpropFilter" else 1]
        rate = _NESTED_GRADIENT if is_nested and op.type != "Conv2D" else _CONVOLUTIONS[op.type]
        return rate * math.prod(kernel.shape[:-1]) * tensors[2].shape.num_elements()
    if op.type in _PER_ELEMENT_AND_COLUMN:
        return _PER_ELEMENT_AND_COLUMN[op.type] * elements * inputs[0].shape[-1]
    if op.type == "TopKV2" and 4 * outputs[0].shape.num_elements() > elements:
        return _SORT * elements
    return _PER_ELEMENT.get(op.type, 0.0) * elements
