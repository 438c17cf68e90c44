"""Writes deep loop programs for `lt.kernel`, and gives them the largest sizes that CPython has time for."""

import re
from bisect import bisect
from math import prod

from tests.fuzz.case import Case
from tests.fuzz.data import LAYOUTS, prime_near
from tests.fuzz.motifs import MOTIFS
from tests.fuzz.operands import SMALLEST_SIZE, Array
from tests.fuzz.options import draw_exact_options, draw_patches
from tests.fuzz.statements import RESULTS, StatementWriter

LINES = range(10, 41)
MOST_ELEMENTS = 1_000_000
# Microseconds in CPython. Threads start at about `MEDIUM`, and static nests are skewed at about `LARGE`.
SIMULATED, SMALL, MEDIUM, LARGE = 1500, 8000, 120_000, 1_000_000
_WRITABLE_LAYOUTS = [layout for layout in LAYOUTS if layout != "broadcast"]


def random_nests(choose, target):
    options, patches = draw_exact_options(choose, target), draw_patches(choose, target)
    is_lowered = "low thresholds" in patches
    style = choose.choice(["motifs"] * 7 + ["affine"] * 4 + ["any"] * 9)
    budgets = {
        "motifs": [MEDIUM, LARGE, LARGE],
        "affine": [SMALL, MEDIUM, LARGE],
        "any": [SMALL, MEDIUM, MEDIUM],
    }
    budget = choose.choice([SMALL, MEDIUM / 3] if is_lowered else budgets[style])
    program = NestProgram(choose, style, LINES)
    calls = program.calls(budget if target == "cpu" else SIMULATED, options, may_alias=True)
    yield Case(program.source, calls, options, patches=patches)


class NestProgram:
    """`style` is "motifs" for well-known affine nests, "affine" for random ones, or "any"."""

    def __init__(self, choose, style, lines):
        self.choose, self.source = choose, ""
        while len(list(filter(None, self.source.splitlines()))) not in lines:
            # Compile time grows faster than length, so short programs find more in an hour.
            self._write(style, round(choose.triangular(lines.start, lines.stop, lines.start)))

    def _write(self, style, length):
        self.writer = out = StatementWriter(self.choose, style != "any", self.choose.choice([2, 2, 2, 2, 3]))
        out.emit("n, m = a.shape" if out.columns == "m" else "n = len(a)")
        out.emit(f"{RESULTS} = {out.pick('u[0]', 'a.dtype.type(1)')}, 0")
        if out.chance(0.25):
            out.emit(f"table = {out.pick('np.zeros_like(a)', 'b.copy()', 'a - b')}", [out.rows, out.columns])
            out.arrays.insert(0, Array("table", (out.rows, out.columns)))
            out.results += out.pick("", ", table")
        if style == "motifs":
            out.choose.choice(MOTIFS)(out)
        while out.line_count < length - 2 - 6 * (style == "motifs"):
            out.choose.choice(MOTIFS)(out) if style == "motifs" and out.chance(0.6) else out.nests(length - 4)
        out.emit(f"return {out.results}")
        words = set(re.findall(r"\w+", "\n".join(out.lines)))
        self.arrays = [array for array in out.arrays + out.inputs if array.name in words - {"table"}]
        parameters = [array.name for array in self.arrays] + ["steps"] * ("steps" in words)
        functions = [
            *(helper.lines for helper in out.helpers),
            [f"def f({', '.join(parameters)}):", *out.lines],
        ]
        self.source = "\n\n\n".join("\n".join(lines) for lines in functions) + "\n"

    def calls(self, microseconds, options, may_alias):
        """Symbolic code is called at a second size, and now and then static code is too."""
        arrays, budgets = self._arguments(may_alias), [microseconds]
        if options["dynamic"] or (may_alias and self.writer.chance(0.04)):
            budgets = self.choose.sample([min(microseconds, 2 * MEDIUM), microseconds / 500], 2)
        return tuple(self._sizes(budget) | arrays for budget in budgets)

    def _sizes(self, microseconds):
        out = self.writer
        shares = {"n": 1, "m": out.pick(0.3, 1, 2, 8), "steps": out.pick(0.02, 0.1, 0.5)}
        shares = {name: share for name, share in shares.items() if re.search(rf"\b{name}\b", self.source)}

        def scaled(scale):
            least = {"steps": 2}
            return {name: max(least.get(name, SMALLEST_SIZE), int(scale * x)) for name, x in shares.items()}

        def load(scale):
            sizes = scaled(scale)
            elements = max(prod(map(sizes.get, array.sizes)) for array in self.arrays)
            return max(out.microseconds(sizes) / microseconds, elements / MOST_ELEMENTS)

        sizes = scaled(bisect(range(4000), 1, key=load))
        # Whole vectors and tiles take other paths than ragged ones.
        rounded = out.choose.choice([prime_near, prime_near, int, lambda size: size // 16 * 16 or size])
        return {name: str(rounded(size)) for name, size in sizes.items()}

    def _arguments(self, may_alias):
        out, texts = self.writer, {}
        odd_share = out.pick(0, 0, 0.5)
        narrow = out.pick(out.dtype, out.dtype, "uint8" if out.dtype.startswith("u") else "int8")
        for array in self.arrays:
            dtype, layout = narrow if array in out.inputs else out.dtype, "C"
            if out.chance(odd_share):
                layout = out.pick(*_WRITABLE_LAYOUTS[6:])
            values = "small" if out.is_float or array in out.inputs else out.pick("small", "any")
            shape = f"({', '.join(array.sizes)},)"
            texts[array.name] = (
                f"array({shape}, {dtype!r}, {values!r}, {layout!r}, {self.choose.randrange(256)})"
            )
        return self._aliased(texts) if may_alias and out.chance(0.15) else texts

    def _aliased(self, texts):
        out = self.writer
        views = [("b", "a"), ("b", "a"), ("b", "a[::-1]"), ("c", "a.T"), ("v", "a[1]"), ("u", "a[:, 2]")]
        views += [("w", "v"), ("w", "v[::-1]"), *[("d", "a"), ("d", "a.T")] * (out.columns == "n")]
        views = [(name, view) for name, view in views if name in texts and view[0] in texts]
        if "b" in texts and out.chance(0.3):
            whole = f"array((n + 1, {out.columns} + 1), {out.dtype!r})"
            return (
                {"whole": whole}
                | texts
                | {"a": "whole[1:, 1:]", "b": out.pick("whole[:-1, 1:]", "whole[1:, :-1]")}
            )
        return texts | dict(self.choose.sample(views, min(1, len(views))))
