"""Shows what conversion did: the generated source, a report by line, and a comparison with eager execution."""

from .checking import Comparison, check
from .explaining import Report, explain

__all__ = ["Comparison", "Report", "check", "explain"]
