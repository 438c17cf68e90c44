"""Finds neighbouring stores to the columns of one row, such as a complex number's parts or a pixel's."""

from __future__ import annotations

from collections.abc import Iterator

from looptc.ir.statements import Element, Store, elements
from looptc.ir.syntax import Body, Run
from looptc.symbolic.index import Index


def rows_of(body: Body) -> Iterator[Body]:
    """The body in pieces. A piece of several nodes is stores that may reach memory together, at its end."""
    start = 0
    written: list[Element] = []
    for position, node in enumerate(body):
        store = node.statement if isinstance(node, Run) and isinstance(node.statement, Store) else None
        if position and not (store and written and all(_is_beside(target, store) for target in written)):
            yield body[start:position]
            start, written = position, []
        if store and store.reduction is None:
            written.append(store.target)
    if body:
        yield body[start:]


def _is_beside(written: Element, store: Store) -> bool:
    """Whether it assigns to the same row, and neither reads nor writes the same column of any row."""
    target = store.target
    if store.reduction is not None or target.buffer is not written.buffer or column_of(written) is None:
        return False
    columns = {column_of(element) for element in elements(store) if element.buffer is written.buffer}
    return target.subscripts[:-1] == written.subscripts[:-1] and columns.isdisjoint(
        (None, column_of(written))
    )


def column_of(element: Element) -> int | None:
    """The last subscript, if it is a constant."""
    last = element.subscripts[-1] if element.subscripts else None
    return last.constant if isinstance(last, Index) else None
