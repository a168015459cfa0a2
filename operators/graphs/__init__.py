"""Builds TensorFlow's `If` and `While`, and finishes each graph."""
