"""Worked schedules. Each module has a function of the same name, and `apply(s)` for its plain loops.

Their sizes suit 16 vector registers of 32 bytes. They give the right answer on any processor, at any size.
"""
