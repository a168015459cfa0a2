"""Turns blocks of Python into branches and loops, by merging the slots that they change."""
