"""What a call in converted code really calls."""

from . import ambient, builtins, numeric, tensorflow_functions

#: Importing these registers their replacements.
__all__ = ["ambient", "builtins", "numeric", "tensorflow_functions"]
