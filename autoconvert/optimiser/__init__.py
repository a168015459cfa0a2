"""Runs a traced graph as fast as it can be run with the same answers and the same errors."""

from . import rules
from .plan import Plan
from .program import Program

__all__ = ["Plan", "Program", "rules"]
