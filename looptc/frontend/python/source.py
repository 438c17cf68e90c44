"""Finds the syntax tree that a code object was compiled from."""

from __future__ import annotations
import __future__

import ast
import copy
import inspect
import linecache
import tokenize
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from looptc.frontend.python.bytecode import behaviour, nested_code, possible_imports
from looptc.frontend.python.syntax import standing_alone

# The global through which code that pytest has rewritten finds the module that did it.
_PYTEST_REWRITER = "@pytest_ar"

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

# A function's name, first line and instructions. Pickles hold these. cloudpickle may change its file's name.
CodeKey: TypeAlias = tuple[str, int, bytes]

# The texts of files and cells that came with pickled functions, newest first.
received_sources: dict[CodeKey, tuple[str, ...]] = {}

# The trees of the functions that looptc has made out of a user's statements.
made_definitions: WeakKeyDictionary[CodeType, ast.FunctionDef] = WeakKeyDictionary()


def code_key(code: CodeType) -> CodeKey:
    return code.co_name, code.co_firstlineno, code.co_code


def find_definition(code: CodeType, namespace: dict[str, Any]) -> ast.FunctionDef | None:
    """A private copy. None if there is no source, or if the source is no longer what Python is running."""
    if code in made_definitions:
        return copy.deepcopy(made_definitions[code])
    found = (_search(code, lines, namespace) for lines in _sources(code, namespace))
    definition = copy.deepcopy(next(filter(None, found), None))
    return standing_alone(definition, code) if definition else None


def _sources(code: CodeType, namespace: dict[str, Any]) -> Iterator[list[str]]:
    yield from (text.splitlines(True) for text in received_sources.get(code_key(code), ()))
    yield linecache.getlines(code.co_filename, namespace)
    linecache.checkcache(code.co_filename)
    yield linecache.getlines(code.co_filename, namespace)


def _search(code: CodeType, lines: list[str], namespace: dict[str, Any]) -> Definition | None:
    """Compiles the source again, and trusts it only if that gives the very same instructions."""
    text = "".join(lines)
    tree = _parse(text) or _parse(text := _block_at(lines, code))
    wanted = behaviour(code)
    for statement in tree.body if tree else ():
        if not _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
            continue
        for twin in _compiled_like(code, statement, text, namespace):
            if code_key(twin)[:2] == code_key(code)[:2] and behaviour(twin) == wanted:
                # The walk goes from the outside in, and a lambda's span also holds the lambdas inside it.
                found = [x for x in ast.walk(statement) if isinstance(x, Definition) and _defines(x, twin)]
                return found[-1] if found else None
    return None


def _block_at(lines: list[str], code: CodeType) -> str:
    """One definition, at its own line, out of a file that is not all Python, such as a Markdown page."""
    first = code.co_firstlineno
    try:
        block = "".join(inspect.getblock(lines[first - 1 :]))
    except (tokenize.TokenError, SyntaxError):
        return ""
    if not block[:1].isspace():
        return "\n" * (first - 1) + block
    opening = f"def _({', '.join(code.co_freevars)}):" if code.co_freevars else "if True:"
    return "\n" * (first - 2) + f"{opening}\n{block}"


@lru_cache(maxsize=16)
def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


def _compiled_like(
    code: CodeType, statement: ast.stmt, text: str, namespace: dict[str, Any]
) -> list[CodeType]:
    """The code objects of a top-level statement, in surroundings like those that `code` was compiled in."""
    imports = [ast.Import([ast.alias("_", name)]) for name in possible_imports(nested_code(code))]
    module = ast.Module([*map(ast.fix_missing_locations, imports), statement], [])
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings(action="ignore"):
        if any(_PYTEST_REWRITER in inner.co_names for inner in nested_code(code)):
            module, config = copy.deepcopy(module), getattr(namespace.get("__loader__"), "config", None)
            namespace[_PYTEST_REWRITER].rewrite_asserts(module, text.encode(), code.co_filename, config)
        try:
            return nested_code(compile(module, code.co_filename, "exec", flags, dont_inherit=True))
        except SyntaxError:
            return []


def _first_line(node: ast.stmt) -> int:
    return min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))


def _defines(node: Definition, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        return (node.name, _first_line(node)) == (code.co_name, code.co_firstlineno)
    if (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
        return False
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    spans = [
        ((line, column or 0), (last or 0, stop))
        for line, last, column, stop in code.co_positions()
        if line and stop
    ]
    return bool(spans) and all(start <= first and last <= end for first, last in spans)
