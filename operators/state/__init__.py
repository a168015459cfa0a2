"""Python's state while it is traced: slots, and the record of what was read and written."""
