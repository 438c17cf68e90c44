"""Finds the fastest of the automatic scheduler's schedules by measuring them, and remembers it."""
