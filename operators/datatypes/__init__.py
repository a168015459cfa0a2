"""Python's numbers, strings, lists and iterables, where a graph decides them."""
