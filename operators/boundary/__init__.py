"""Where converted code meets other code, and what may run there while tracing."""
