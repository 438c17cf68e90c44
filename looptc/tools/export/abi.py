"""What every exported object and header agree on. A change to any of it needs a new `VERSION`."""

from __future__ import annotations

from enum import IntEnum

VERSION = 1
MESSAGE_BYTES = 512
SET_THREADS_NAME = "looptc_set_threads"


class Status(IntEnum):
    OK = 0
    BAD_SIZE = 1
    BAD_POINTER = 2
    BAD_INDEX = 3
    NO_MEMORY = 4
    CHECK_FAILED = 5
    WRONG_CPU = 6


MEANINGS = {
    Status.OK: "success",
    Status.BAD_SIZE: "a dimension or an int is out of range, or breaks a condition",
    Status.BAD_POINTER: "a pointer is null, or written memory overlaps another argument",
    Status.BAD_INDEX: "a subscript is out of range",
    Status.NO_MEMORY: "an allocation failed",
    Status.CHECK_FAILED: "Python would have raised some other exception",
    Status.WRONG_CPU: "this processor lacks instructions that the code was made for",
}
