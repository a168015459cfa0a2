"""Runs a function that needs Python: the statements that do in Python, and those around them as graphs."""
