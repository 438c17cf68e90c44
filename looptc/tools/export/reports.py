"""How an exported function fails: it writes a message, and returns a status."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from looptc.codegen.kernel import CheckSite
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import I8, I32, I64
from looptc.runtime.records import word
from looptc.tools.export.abi import MESSAGE_BYTES, Status

# What stands for an int64 in a message.
NUMBER = "%lld"


def quoted(text: object) -> str:
    """The user's text, as part of a `printf` format."""
    return str(text).replace("%", "%%").replace("\0", "")


class Reporter:
    """`error` is the function's `looptc_error *`, which may be null."""

    def __init__(self, error: Value) -> None:
        self._error, self._function = error, error.function

    def fail_if(self, condition: Value, status: Status, message: str, *numbers: Value) -> None:
        with self._function.if_(condition, rare=True):
            self.fail_among(self._function.constant(I64, 0), [(status, message)], *numbers)

    def fail_among(self, which: Value, failures: Sequence[tuple[Status, str]], *numbers: Value) -> None:
        function = self._function
        name = f"looptc.failures{len(function.module.globals)}"
        texts = [message.encode(errors="replace") + b"\0" for _, message in failures]
        starts = function.table(f"{name}.starts", I64, [0, *accumulate(map(len, texts))])
        statuses = function.table(f"{name}.statuses", I64, [status for status, _ in failures])
        text = function.table(name, I8, b"".join(texts)).at(word(starts, which).load(I64))
        room = self._error.eq(0).select(which.like(0), MESSAGE_BYTES)
        function.module.declarations["snprintf"] = "declare i32 @snprintf(ptr, i64, ptr, ...)"
        arguments = ", ".join(map(str, (self._error, room, text, *numbers)))
        function.instruction(I32, f"call i32 (ptr, i64, ptr, ...) @snprintf({arguments})")
        function.return_(word(statuses, which).load(I64).convert("trunc", I32))

    def fail_if_faulted(self, fault: Value, sites: Sequence[CheckSite]) -> None:
        if sites:
            number, subscript, extent = (word(fault, k).load(I64) for k in range(3))
            with self._function.if_(number.ne(0), rare=True):
                self.fail_among(number - 1, list(map(_failure, sites)), subscript, extent)


def _failure(site: CheckSite) -> tuple[Status, str]:
    if site.failure is None:
        cause = f"index {NUMBER} is out of bounds for axis {site.axis} with size {NUMBER}"
        return Status.BAD_INDEX, cause + quoted(f"\n  {site.where}" if site.where else "")
    error, message = site.failure
    if issubclass(error, IndexError | MemoryError):
        return Status.BAD_INDEX if issubclass(error, IndexError) else Status.NO_MEMORY, quoted(message)
    return Status.CHECK_FAILED, quoted(f"{error.__name__}: {message}")
