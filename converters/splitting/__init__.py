"""Tree to tree, for a function that needs Python: cuts it into steps, each of which can run in Python or in a graph."""

from .python_form import python_form
from .region_form import region_form
from .steps import Block, Outline, Statement, Step, can_split

__all__ = ["Block", "Outline", "Statement", "Step", "can_split", "python_form", "region_form"]
