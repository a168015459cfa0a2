"""What a call in converted code really calls."""

from . import builtins, numeric, tensorflow_functions

#: Importing these registers their replacements.
__all__ = ["builtins", "numeric", "tensorflow_functions"]
