"""Runs PTX text on the host, with many threads in each NumPy operation, and checks what they do."""
