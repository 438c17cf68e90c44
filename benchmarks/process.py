"""An engine in a process of its own, which works only while it is answering a request."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.catalogue import BUNDLED, Workload
from benchmarks.engines import ENGINES, Call
from benchmarks.reference import Array, arrays_of
from benchmarks.timing import SelfTimed, round_seconds

# Longer than any first call with an empty cache. An engine that is silent for longer has hung.
PATIENCE_SECONDS = 900
EXIT_SECONDS = 20

# By default glibc may hand a freed result back to the system, and the page faults of the next call then cost
# a peer more than its kernel. With these settings every engine reuses warm memory, as looptc's pool does.
KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
    "MALLOC_TOP_PAD_": str(64 << 20),
}

_START_UP = Workload(BUNDLED / "_start_up.py", "start_up")


class EngineFailure(Exception):
    """The engine raised, crashed or hung."""


def child_environment(cache: str) -> dict[str, str]:
    """Every engine gets all the cores, warm memory, the CPU, and an empty cache of compiled code."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    environment.update(KEEP_FREED_MEMORY)
    return (
        environment
        | {"JAX_PLATFORMS": "cpu"}
        | {f"{name}_CACHE_DIR": cache for name in ("TORCHINDUCTOR", "LOOPTC", "NUMBA")}
    )


class EngineProcess:
    """Starts at the first request, and again after a crash.

    `start_up_seconds` covers the import and a first trivial compilation, so that no workload pays for them.
    """

    # The module that the process runs, and what it adds to its environment.
    server = "benchmarks.process"
    settings: tuple[tuple[str, str], ...] = ()

    def __init__(self, name: str) -> None:
        self.name = name
        self.start_up_seconds: float | None = None
        self._child: subprocess.Popen[bytes] | None = None

    def first_call(self, workload: Workload) -> tuple[float, list[Array]]:
        """Compiles the workload, and gives the first call's time and results."""
        if self._child is None:
            self._start()
        _, seconds, results = self._ask(workload)
        return seconds, results

    def verdict(self) -> tuple[str | None, int]:
        """For a call on a device, whose results are judged there and not sent."""
        fault, size = self._ask(None)
        return fault, size

    def round(self, seconds: float) -> float:
        """The time of a call of the latest workload."""
        return float(self._ask(seconds))

    def patience(self) -> float:
        """The seconds to wait for the next answer."""
        return PATIENCE_SECONDS

    def close(self) -> None:
        if self._child is not None:
            self._connection.close()
            try:
                self._child.wait(EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                self._child.kill()
                self._child.wait()
            self._child = None
            self._cache.cleanup()

    def _start(self) -> None:
        self._cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._connection, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-m", self.server, self.name, str(theirs.fileno())],
                cwd=Path(__file__).parents[1],
                env=child_environment(self._cache.name) | dict(self.settings),
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
            )
        self.start_up_seconds = sum(self._ask(_START_UP)[:2])

    def _ask(self, request: Workload | float | None) -> Any:
        assert self._child is not None
        try:
            self._connection.send(request)
            if not self._connection.poll(self.patience()):
                self._child.kill()
                raise TimeoutError
            error, answer = self._connection.recv()
        except (EOFError, OSError) as lost:
            self.close()
            raise EngineFailure("it hung" if isinstance(lost, TimeoutError) else "its process died") from lost
        if error:
            raise EngineFailure(error)
        return answer


def serve(prepare: Callable[[Workload], Call], connection: Connection) -> None:
    while True:
        try:
            request = connection.recv()
        except EOFError:
            return
        try:
            if isinstance(request, Workload):
                start = time.perf_counter()
                call = prepare(request)
                prepared = time.perf_counter()
                result = call()
                seconds = time.perf_counter() - prepared
                results = [] if isinstance(call, SelfTimed) else arrays_of(result)
                answer: Any = (prepared - start, seconds, results)
                del result, results
            elif request is None:
                assert isinstance(call, SelfTimed)
                answer = call.verdict()
            else:
                answer = round_seconds(call, request)
            connection.send((None, answer))
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0]
            connection.send((f"{type(error).__name__}: {first_line}", None))


if __name__ == "__main__":
    serve(ENGINES[sys.argv[1]].prepare, Connection(int(sys.argv[2])))
