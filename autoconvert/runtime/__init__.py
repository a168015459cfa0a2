"""A call: its signature, the cache, guards, results and write-back."""
