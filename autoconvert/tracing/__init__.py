"""From converted code to a graph with guards."""
