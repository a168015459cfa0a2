"""Runs a traced graph as fast as it can be run with the same answers and the same errors."""

from . import rules
from .plan import NeedsExecutor, Plan, compiling_at_once
from .program import Program

__all__ = ["NeedsExecutor", "Plan", "Program", "compiling_at_once", "rules"]
