"""Writes LLVM IR text and hands it to LLVM."""
