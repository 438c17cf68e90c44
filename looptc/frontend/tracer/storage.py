"""NumPy's mutable memory as a plain value: a cell that holds a node, which an array and its views share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from looptc.errors import TraceError, explain
from looptc.frontend.tracer.context import current
from looptc.graph.nodes import UNNAMED, NDArray, Node, Variable
from looptc.graph.recorder import Recorder, Scope
from looptc.support.lines import at_line


class WriteRefusal(NamedTuple):
    """What a write would raise."""

    cause: str
    advice: str
    error: type[Exception] = TraceError


@dataclass(eq=False)
class Storage:
    """The memory that an array and its views share.

    `source` is its present value, or a captured array that has not been read yet. `contiguous` says
    that NumPy's memory would surely be in C order.

    A write that is a statement of its own moves the value into a `variable`, which if shapeless
    is read in the shape of the `source`. `home` is the scope in which
    `source` was set. `rivals` may or may not be the same memory in NumPy, depending on the path that the
    function takes, so a write to one leaves the others `is_doubtful`.
    """

    source: Node | NDArray
    contiguous: bool
    position: int | None = None
    written: bool = False
    write_refusal: WriteRefusal | None = None
    name: str = UNNAMED
    variable: Variable | None = None
    home: Scope = field(default_factory=lambda: current().builder.scope)
    rivals: frozenset[Storage] = frozenset()
    is_doubtful: bool = False
    # Whether it is a constant that stands for an array of the user's, which a result must not be a copy of.
    is_frozen: bool = False
    # Where paths have met, the argument that it stands for, if any. See `results.FRESH`.
    origin: Node | None = None
    # Whether a view of it has been carried to such a place.
    lends_views: bool = False
    # Those whose memory NumPy may or may not have given it, after an operation that here makes a copy.
    perhaps_shared: frozenset[Storage] = frozenset()
    # Whether NumPy might have made a copy in the place of one of its views.
    has_unsure_view: bool = False
    # Whether it stands for all the arrays in a container, each of which is its rival.
    is_witness: bool = False

    @property
    def witnesses(self) -> set[Storage]:
        """One for each container that it may be an item of."""
        return {rival for rival in self.rivals if rival.is_witness}

    def read(self, builder: Recorder) -> Node:
        if self.is_doubtful:
            raise _sharing_error("this array may share memory with one that has been written to")
        if self.variable is not None:
            is_new = self.variable.shape is None and self.variable not in builder.scope.reads
            return builder.read(self.variable, self.source.shape if is_new else None)
        if not isinstance(self.source, Node):
            current().has_swapped_constant |= not self.source.dtype.isnative
            native = self.source.astype(self.source.dtype.newbyteorder("="), copy=False)
            with builder.visit(self.home):
                self.source = builder.constant(native)
        return self.source

    def prepare_write(self, builder: Recorder, as_statement: bool) -> None:
        """Moves the value into a variable, unless the write can simply make a new value."""
        self.written = True
        for rival in self.rivals:
            if rival.position is not None:
                raise _sharing_error(f"this writes to an array that may share memory with `{rival.name}`")
            if rival.home.is_open and not rival.is_doubtful:
                rival.is_doubtful = True
                builder.retrace_loops_inside(rival.home)
        if self.variable is not None:
            return
        value = self.read(builder)
        if not as_statement and builder.scope.owner is self.home.owner:
            self.home = builder.scope
            return
        argument = None if self.position is None else current().inputs[self.position]
        self.variable = Variable(self.name, value.dtype, value.shape, argument)
        if value is not argument:
            with builder.visit(self.home):
                stores = builder.changed_parts(builder.target(self.variable), argument, value)
                # The work belongs to the line that made the value, and not to this write.
                at_line(value.where, lambda: builder.assign(stores))
        builder.retrace_loops_inside(self.home)

    def forbid_writes(self, cause: str, advice: str, error: type[Exception] = TraceError) -> None:
        self.write_refusal = self.write_refusal or WriteRefusal(cause, advice, error)


def _sharing_error(cause: str) -> TraceError:
    advice = (
        "A name that a compiled loop or branch rebinds can stand for either of two arrays. Give it a "
        "`.copy()`, or copy the elements with `a[...] = b` and leave the name as it is."
    )
    return TraceError(explain(cause, advice))
