"""Imports follow the pipeline's order."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "looptc"

# From the bottom up. The table of operations holds their bodies, so it needs the LLVM writer and the maths.
LAYERS = [
    *("errors", "walk", "lock", "cgroups", "float_mode", "settings", "target", "gpu_target"),
    *("numpy_changes", "shapes", "fingerprint"),
    *("codegen.llvm", "codegen.maths", "operations"),
    *("graph", "frontend", "fusion", "ir", "schedule", "codegen", "stages", "runtime"),
    *("scales", "export", "tuning", "profiling", "program", "jit", "lower", "pickles"),
    *("view", "testing", "cli", "__init__", "__main__"),
]
# The objects that users hold import these in the methods that show, pickle or export them.
ON_DEMAND = {
    "jit": {"view", "pickles"},
    "program": {"view", "pickles"},
    "runtime.compiled": {"view", "pickles", "export"},
}


def layer_of(module):
    layers = [layer for layer in LAYERS if f"{module}.".startswith(f"{layer}.")]
    assert layers, f"give `{module}` a place in LAYERS"
    return max(layers, key=len)


def imports_in(tree):
    """Each name that is imported from the package, and whether that happens as the module is loaded."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if name.partition(".")[0] == "looptc":
                    yield name.partition(".")[2] or "__init__", node in tree.body


def test_no_module_imports_from_a_layer_above_its_own():
    upward = []
    for file in PACKAGE.rglob("*.py"):
        module = ".".join(file.relative_to(PACKAGE).with_suffix("").parts)
        rank = LAYERS.index(layer_of(module))
        for name, is_eager in imports_in(ast.parse(file.read_bytes())):
            allowed = () if is_eager else ON_DEMAND.get(module, ())
            if LAYERS.index(layer_of(name)) > rank and layer_of(name) not in allowed:
                upward.append(f"{module} imports {name}")
    assert upward == []
