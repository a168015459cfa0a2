"""What every other part needs: errors, jumps, stand-in values, and TensorFlow's private API."""
