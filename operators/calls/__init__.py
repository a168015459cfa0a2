"""What a call in converted code really calls."""
