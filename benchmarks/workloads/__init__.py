"""Speed workloads. Except for those in `mixed.py`, they are written so that `tf.function` can convert them.

`load_NAME(size)`, with `size` "small" or "large", returns `(fn, calls)`: an undecorated function or
bound method with fresh state, and a list of argument tuples. One pass calls `fn` on each in turn.
"""
