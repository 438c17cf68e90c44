"""Worked schedules. Each module has a function of the same name, and `apply(s)` for its plain loops.

Their sizes suit 16 vector registers of 32 bytes, but they give the right answer on any processor. Shapes
may be odd or symbolic. An operand that is packed must have no fixed extent of 1.
"""
