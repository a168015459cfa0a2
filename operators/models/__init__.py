"""What we know of builtins, containers and TensorFlow, for arguments that the graph decides."""
