"""Small edits that make a program or its arguments simpler. Many give nonsense, which CPython rejects."""

import ast
import re

from tests.fuzz.data import LAYOUTS

_WORD = re.compile(r"\b[A-Za-z_]\w*")
_EXTENTS = re.compile(r"^\d+$|(?<=array\(\()[\d, ]+")
_ODD_LAYOUT = re.compile("|".join(f"'{layout}'" for layout in LAYOUTS if layout != "C"))
# Extents this close, such as a row's and its interior's, shrink together.
_NEAR = 4
_SMALLEST_EXTENT = 5


def with_runs_removed(items):
    """Without each half, then each quarter, and so on down to each item."""
    length = max(len(items) // 2, 1)
    while length:
        for stop in range(len(items), 0, -length):
            yield (*items[: max(stop - length, 0)], *items[stop:])
        length //= 2


def with_fewer_statements(source):
    tree = ast.parse(source)
    for copy in re.finditer(r"(?m)^    (\w+) = ([a-z]\w*)\n", source):
        yield re.sub(rf"\b{copy[1]}\b", copy[2], source.replace(copy[0], ""))
    for node in _in_functions(tree):
        if isinstance(node, ast.FunctionDef):
            yield from _with_each(tree, node, "body", _ending_sooner(node.body))
        for field in ("body", "orelse"):
            if isinstance(block := getattr(node, field, None), list) and block:
                yield from _with_each(tree, node, field, _shorter_blocks(node, field, block))


def _in_functions(tree):
    return [node for top in tree.body if isinstance(top, ast.FunctionDef) for node in ast.walk(top)]


def _ending_sooner(block):
    """A chain is cut short by returning one of its early values."""
    if all(isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr) for statement in block[:-1]):
        for count, statement in enumerate(block[:-2], 1):
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                yield [*block[:count], ast.Return(statement.targets[0])]


def _shorter_blocks(node, field, block):
    # A `while` starts with the statement that makes it end.
    kept = int(isinstance(node, ast.While) and field == "body")
    for rest in with_runs_removed(block[kept:]):
        if kept or rest or field == "orelse":
            yield [*block[:kept], *rest]
    for place, statement in enumerate(block):
        if isinstance(statement, ast.If | ast.For | ast.While):
            for inside in filter(None, (statement.body, statement.orelse)):
                yield [*block[:place], *inside, *block[place + 1 :]]


def with_smaller_expressions(source):
    tree = ast.parse(source)
    for node in _in_functions(tree):
        for field, child in ast.iter_fields(node):
            if isinstance(node, ast.Return) and isinstance(child, ast.Tuple | ast.List):
                yield from _with_each(tree, child, "elts", map(list, with_runs_removed(child.elts)))
            elif isinstance(child, list):
                for place, item in enumerate(child):
                    lists = ([*child[:place], part, *child[place + 1 :]] for part in _operands(item))
                    yield from _with_each(tree, node, field, lists)
            else:
                yield from _with_each(tree, node, field, _operands(child))


def _operands(node):
    """No constant takes an array's place, since Python's numbers do not wrap."""
    match node:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            parts = [left, right]
        case ast.UnaryOp(_, operand):
            parts = [operand]
        case ast.BoolOp(_, parts) | ast.Call(ast.Name("min" | "max" | "abs" | "reversed"), parts):
            pass
        case ast.Call(ast.Attribute(ast.Name("np")), parts):
            pass
        case ast.Call(ast.Attribute(owner)):
            parts = [owner]
        case _:
            parts = []
    return [part for part in parts if not isinstance(part, ast.Constant)]


def _with_each(tree, node, field, replacements):
    original, sources = getattr(node, field), []
    for replacement in replacements:
        setattr(node, field, replacement)
        sources.append(ast.unparse(tree) + "\n")
    setattr(node, field, original)
    return sources


def without_unused(source):
    """Drops the helpers, globals and parameters of `f` that nothing names."""
    tree = ast.parse(source)
    *others, main = tree.body
    used = {node.id for node in ast.walk(main) if isinstance(node, ast.Name)}
    main.args.args = [parameter for parameter in main.args.args if parameter.arg in used]
    kept = [main]
    for other in reversed(others):
        if (other.name if isinstance(other, ast.FunctionDef) else other.targets[0].id) in used:
            kept.insert(0, other)
            used |= {node.id for node in ast.walk(other) if isinstance(node, ast.Name)}
    return "\n\n\n".join(map(ast.unparse, kept)) + "\n"


def arguments_used_by(source, calls):
    used = set(_WORD.findall(source))
    for name in reversed(calls[0]):
        if name in used:
            used.update(_WORD.findall(calls[0][name]))
    return tuple({name: text for name, text in texts.items() if name in used} for texts in calls)


def with_plainer_arguments(calls):
    def changed(pattern, replacement):
        return tuple({name: re.sub(pattern, replacement, text) for name, text in c.items()} for c in calls)

    shapes = " ".join(found for texts in calls for text in texts.values() for found in _EXTENTS.findall(text))
    edited = [changed(_ODD_LAYOUT, "'C'")]
    for extent in sorted(set(map(int, re.findall(r"\d+", shapes))), reverse=True):
        for smaller in (_SMALLEST_EXTENT + _NEAR, extent // 2, extent * 7 // 8):
            if _SMALLEST_EXTENT <= smaller < extent:
                edited.append(changed(_EXTENTS, _moving(extent, smaller)))
    return [one for one in edited if one != tuple(calls)]


def _moving(extent, smaller):
    def moved(number):
        distance = int(number[0]) - extent
        return str(smaller + distance) if abs(distance) <= _NEAR else number[0]

    return lambda shape: re.sub(r"\d+", moved, shape[0])
