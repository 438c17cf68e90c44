"""The automatic scheduler. It reads a program's structure, and changes it only through the primitives."""
