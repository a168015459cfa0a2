"""Converted functions outside the process: wrapped graphs, portable computations and StableHLO."""

from .computation import Computation, run_tensorflow
from .stablehlo import to_stablehlo
from .wrapped import WrappedGraph

__all__ = ["Computation", "WrappedGraph", "run_tensorflow", "to_stablehlo"]
