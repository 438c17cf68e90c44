"""Compiled code as an object file and a C header, for programs without Python."""
