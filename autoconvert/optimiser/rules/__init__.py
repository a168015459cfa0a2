"""The rules that compile ops which need more than a copy and a check. Importing a module registers its rules."""

from . import buffers, control_flow, exactness, indexing, padding, random, rows, sparse, variables

__all__ = ["buffers", "control_flow", "exactness", "indexing", "padding", "random", "rows", "sparse", "variables"]
