"""Tree to tree, for a function that needs Python: cuts it into steps, each of which can run in Python or in a graph."""

from .python_form import python_form
from .region_form import region_form
from .steps import Outline, Statement, Step, Suite, can_split

__all__ = ["Suite", "Outline", "Statement", "Step", "can_split", "python_form", "region_form"]
