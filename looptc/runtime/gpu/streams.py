"""Orders work on device arrays with their owners' streams. DLPack does so too, but names no current one."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from looptc.runtime.gpu.driver import DEFAULT_STREAM, Card
from looptc.runtime.gpu.views import DeviceMemory, Loan, Queue

# This handle means another stream on each thread, and memory may be freed on any thread.
PER_THREAD_STREAM = 2


@contextmanager
def working_on(card: Card, arrays: Sequence[Any]) -> Iterator[Queue]:
    """The queue for work on other libraries' arrays, and on the `DeviceMemory` of earlier results.

    Each `DeviceMemory` is ready on it. On leaving, the work is waited for if any owner uses another queue.
    """
    memories = [array for array in arrays if isinstance(array, DeviceMemory)]
    theirs = [home_queue(card, array) for array in arrays if not isinstance(array, DeviceMemory)]
    ours = [queue for memory in memories for queue in _queues_of(card, memory)]
    known = (queue for queue in theirs + ours if queue is not None and queue.stream != PER_THREAD_STREAM)
    chosen = next(known, Queue(card, DEFAULT_STREAM))
    _follow(card, ours, chosen)
    try:
        yield chosen
    finally:
        if any(queue != chosen for queue in theirs + ours):
            card.wait(chosen.stream)
        else:
            # A view may be the last reference to its lender, which knows nothing of this work.
            for memory in memories:
                if isinstance(memory, Loan):
                    memory.waits.add(card.wait_for_all)


def hand_over(card: Card, memory: DeviceMemory, stream: int | None) -> None:
    """Makes the memory ready on a consumer's stream, if it names one, and keeps it for the work there."""
    queues, theirs = _queues_of(card, memory), None if stream is None else Queue(card, stream)
    if theirs is not None:
        _follow(card, queues, theirs)
    # The consumer's stream may be destroyed at any time, so it is not kept.
    memory.is_shared |= theirs is None or any(queue != theirs for queue in queues)
    if memory.is_shared or isinstance(memory, Loan):
        memory.waits.add(card.wait_for_all)


def _follow(card: Card, earlier: Sequence[Queue | None], later: Queue) -> None:
    for queue in set(earlier) - {later}:
        if queue is None:
            card.wait_for_all()
        else:
            card.order(queue.stream, later.stream)


def _queues_of(card: Card, memory: DeviceMemory) -> list[Queue | None]:
    """Wherever there may be work on the memory. None stands for any stream."""
    queues = [memory.queue]
    if isinstance(memory, Loan):
        queues.append(home_queue(card, memory.lender))
    return [*queues, None] if memory.is_shared else queues


def home_queue(card: Card, array: Any) -> Queue | None:
    """Where the array's library would now put work on it. JAX, for one, does not say."""
    if torch := _library_of(array, "torch", "Tensor"):
        return _torch_queue(card, torch)
    if cupy := _library_of(array, "cupy", "ndarray"):
        return _cupy_queue(card, cupy)
    return None


def is_current(card: Card, stream: int) -> bool:
    """Whether PyTorch or CuPy would now put work on the stream."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized() and _torch_queue(card, torch).stream == stream:
        return True
    return cupy is not None and _cupy_queue(card, cupy).stream == stream


def _torch_queue(card: Card, torch: Any) -> Queue:
    # It is what Triton and Inductor call. `torch.cuda.current_stream` takes longer than a launch.
    return Queue(card, torch._C._cuda_getCurrentRawStream(card.ordinal) or DEFAULT_STREAM)


def _cupy_queue(card: Card, cupy: Any) -> Queue:
    stream = cupy.cuda.get_current_stream(card.ordinal)
    return Queue(card, stream.ptr or DEFAULT_STREAM, keeper=stream)


def selected(card: Card, array: Any) -> AbstractContextManager[object]:
    """Makes the card the current one of the array's library, which exports from that card's stream."""
    scope: AbstractContextManager[object] = nullcontext()
    if torch := _library_of(array, "torch", "Tensor"):
        scope = torch.cuda.device(card.ordinal)
    elif cupy := _library_of(array, "cupy", "ndarray"):
        scope = cupy.cuda.Device(card.ordinal)
    return scope


def _library_of(array: Any, name: str, kind: str) -> Any:
    library = sys.modules.get(name)
    return library if library and isinstance(array, getattr(library, kind)) else None
