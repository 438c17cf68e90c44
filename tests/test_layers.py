"""Imports follow the pipeline's order, and no module reaches into another."""

import ast
from collections import defaultdict, namedtuple
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "looptc"

# From the bottom up. A folder's own files come where the folder is listed.
LAYERS = [
    *("errors", "support", "targets", "symbolic", "graph", "fusion"),
    *("ir", "ir.analysis", "ir.lowering", "ir.passes", "ir.generation"),
    *("schedule.legality", "schedule.primitives", "schedule", "schedule.analysis", "schedule.passes"),
    *("schedule.cpu", "schedule.gpu", "schedule.preferences"),
    *(
        "codegen.llvm",
        "codegen.maths",
        "codegen",
        "codegen.random",
        "codegen.cpu",
        "codegen.gpu",
        "simulator",
        "runtime",
    ),
    *(
        "frontend.tracer",
        "frontend.flow",
        "frontend.routines",
        "frontend.numpy",
        "frontend.random",
        "frontend.containers",
        "frontend.python",
        "frontend.compute",
        "frontend",
    ),
    *("pipeline", "tools", "api", "pickles", "__init__", "testing", "torch", "cli", "__main__"),
]
TREES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        file.read_bytes()
    )
    for file in PACKAGE.rglob("*.py")
}


def layer_of(module):
    layers = [layer for layer in LAYERS if f"{module}.".startswith(f"{layer}.")]
    assert layers, f"give `{module}` a place in LAYERS"
    return LAYERS.index(max(layers, key=len))


def imported_names(tree):
    """All that comes from the package: inside functions, for types alone, and through `import_module` too."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                names = [alias.name for alias in names]
            case ast.ImportFrom(module, names, level):
                assert not level, "imports are absolute"
                names = [f"{module}.{alias.name}" for alias in names]
            case ast.Call(function, [ast.Constant(str(name))]) if "import_module" in ast.unparse(function):
                names = [name]
            case _:
                continue
        yield from (name.partition(".")[2] for name in names if name.partition(".")[0] == "looptc")


def imports_of(tree):
    return {name if name in TREES else name.rpartition(".")[0] or "__init__" for name in imported_names(tree)}


def is_private(name):
    """Protocols such as `_fields_` and `_repr_html_` are not, nor is a named tuple's `_make`."""
    return name.startswith("_") and not name.endswith("_") and not hasattr(namedtuple("Any", ""), name)


def private_names_of(tree):
    for node in ast.walk(tree):
        match node:
            case (
                ast.FunctionDef(name)
                | ast.ClassDef(name)
                | ast.Name(name, ast.Store())
                | ast.Attribute(ast.Name("self"), name, ast.Store())
            ) if is_private(name):
                yield name


def test_no_module_imports_from_a_layer_above_its_own():
    pairs = ((module, other) for module, tree in TREES.items() for other in imports_of(tree))
    assert [(module, other) for module, other in pairs if layer_of(other) > layer_of(module)] == []


def test_no_modules_import_each_other_in_a_cycle():
    graph = {module: imports_of(tree) for module, tree in TREES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(TREES)


def test_no_module_reads_anothers_private_names():
    """A subclass may use what it inherits, through `self`."""
    defined = {module: set(private_names_of(tree)) for module, tree in TREES.items()}
    anywhere, reads = set().union(*defined.values()), []
    for module, tree in TREES.items():
        reads += [(module, name) for name in imported_names(tree) if is_private(name.rpartition(".")[2])]
        foreign = anywhere - defined[module]
        for node in ast.walk(tree):
            is_foreign = isinstance(node, ast.Attribute) and node.attr in foreign
            if is_foreign and ast.unparse(node.value) not in ("self", "cls", "super()"):
                reads.append((module, ast.unparse(node)))
    assert reads == []


def test_no_two_classes_have_one_name():
    """A search for a class then finds one thing."""
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_few_modules_lie_at_the_top():
    assert {file.stem for file in PACKAGE.glob("[!_]*.py")} == {"errors", "pickles", "pipeline"}
