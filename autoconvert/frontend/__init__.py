"""From a function to its converted code: source, bytecode and code objects."""
