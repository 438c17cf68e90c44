"""Rewrites the table of supported functions in docs/numpy.md: `python -m tools.list_functions`."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from looptc.frontend.numpy.dispatch import UFUNC_METHODS
from looptc.frontend.numpy.registry import IMPLEMENTATIONS
from looptc.frontend.numpy.ufuncs import has_primitive

PAGE = Path(__file__).parents[1] / "docs" / "numpy.md"
TABLE = re.compile(r"(?<=<!-- begin functions -->\n).*(?=<!-- end functions -->)", re.DOTALL)
# The rows, each with the modules that implement it.
KINDS = {
    "elementwise": ["elementwise", "logic", "complex_parts", "bits", "applying"],
    "reductions": ["reductions", "statistics"],
    "NaN and infinity": ["nanfunctions"],
    "running totals": ["scans"],
    "products and norms": ["matmul", "linalg"],
    "linear algebra": ["solving", "decompositions"],
    "Fourier transforms": ["fft"],
    "shapes and views": ["reshaping"],
    "diagonals and windows": ["stride_tricks"],
    "joining and splitting": ["joining", "rearranging", "padding"],
    "indexing": ["indexing", "gathers"],
    "writes": ["assignment", "inserting"],
    "creation": ["creation", "grids"],
    "searching and counting": ["searching", "histograms"],
    "order": ["sorting", "quantiles"],
    "sets": ["sets"],
    "calculus and signals": ["mathematics", "convolution", "polynomials", "windows"],
}
NAMESPACES = {"": np, "linalg.": np.linalg, "fft.": np.fft, "lib.stride_tricks.": np.lib.stride_tricks}


def _kind(function):
    if function not in IMPLEMENTATIONS:
        return "ufuncs" if isinstance(function, np.ufunc) and has_primitive(function) else None
    body = IMPLEMENTATIONS[function].body
    module = getattr(body, "func", body).__module__.rpartition(".")[2]
    return next((kind for kind, modules in KINDS.items() if module in modules), "others")


def table():
    rows = defaultdict(list, {"ufuncs": [], "ufunc methods": [*UFUNC_METHODS], **{k: [] for k in KINDS}})
    for prefix, namespace in NAMESPACES.items():
        for name, function in sorted(vars(namespace).items()):
            if callable(function) and not name.startswith("_"):
                rows[_kind(function)].append(prefix + name)
    rows["array methods"] = sorted(
        name for name, method in vars(np.ndarray).items() if callable(method) and method in IMPLEMENTATIONS
    )
    del rows[None]
    body = (f"| {kind} | {', '.join(f'`{name}`' for name in names)} |\n" for kind, names in rows.items())
    return "| kind | functions |\n|---|---|\n" + "".join(body)


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(lambda _: table(), PAGE.read_text(encoding="utf-8")), encoding="utf-8")
