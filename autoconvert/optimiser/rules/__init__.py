"""The rules that compile ops which need more than a copy and a check. Importing a module registers its rules.

The rules for one op are tried in the order of these imports.
"""

from . import (  # noqa: F401
    accumulators,
    buffers,
    control_flow,
    convolutions,
    exactness,
    indexing,
    padding,
    pooling,
    random,
    rows,
    sparse,
    variables,
)
