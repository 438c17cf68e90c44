"""Turns scheduled loop nests into LLVM IR and machine code."""
