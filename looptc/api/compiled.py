"""What `compile` returns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from looptc.api.handles import Handle
from looptc.pipeline import Variant, snapshot_of

if TYPE_CHECKING:
    from looptc.simulator.counts import Counts
    from looptc.tools.view.profile import Profile


class Compiled(Handle[Variant]):
    """Code for one kind of call. It takes the arguments of the function that it was made from."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._record.executable.call(args, kwargs)

    @property
    def reason(self) -> str:
        """Why a decorated function needed this variant."""
        return self._record.reason

    @property
    def counts(self) -> Counts:
        """What the simulator counted in the latest call. Only a `"cuda-sim"` callable has it."""
        counts: Counts | None = getattr(self._record.executable, "counts", None)
        if counts is None:
            raise AttributeError('only a callable for the target "cuda-sim" has `counts`')
        return counts

    def source(self, kind: str) -> str:
        """The optimised LLVM IR (`"llvm"`), the assembly (`"asm"`) or, for a GPU, the PTX (`"ptx"`)."""
        return self._record.executable.source(kind)

    def export(
        self,
        directory: str | os.PathLike[str],
        *,
        name: str | None = None,
        arch: str | Sequence[str] | None = None,
    ) -> tuple[Path, Path]:
        """Writes `name.o` and `name.h`, for a C or C++ program without Python, and gives their paths.

        Args:
            directory: It is made if it is missing.
            name: Also the start of the C functions' names. By default it is the Python function's.
            arch: A level of CPU, in place of what this was compiled for. Given several x86 levels, the
                object holds code for each, and runs the highest that the processor has.
        """
        from looptc.tools.export.files import export

        return export(snapshot_of(self._record), directory, name, arch)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """The time, bytes and operations of each nest, in a call. The arguments are left as they are."""
        from looptc.tools.view.profile import profile_of

        return profile_of(self._record, args, kwargs)

    def __repr__(self) -> str:
        return f"<compiled {self._record.executable.trace.graph.name}{': ' * bool(self.reason)}{self.reason}>"

    def _repr_html_(self) -> str:
        from looptc.tools.view.pages import subject_html

        return subject_html(self._record)
