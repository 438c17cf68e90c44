"""Adds up a campaign: its verdicts, its compile times, and how much of the scheduler it reached."""

from collections import Counter, defaultdict

import numpy as np

from tests.fuzz.case import Case
from tests.fuzz.observer import PASSES
from tests.fuzz.primitives import PRIMITIVES

_SEEDS_SHOWN = 12


class Summary:
    def __init__(self):
        self.statuses, self.primitives = Counter(), Counter()
        self.seeds_by_label, self.failures, self.compiles = defaultdict(list), [], []
        # Programs that each pass changed, with the compiler's own thresholds and with lowered ones.
        self.passes, self.passes_when_lowered = Counter(), Counter()

    def add(self, trial):
        case, verdict = trial.case, trial.verdict
        self.statuses[verdict.status] += 1
        self.compiles += [(seconds, trial.seed) for seconds in verdict.compile_seconds]
        if verdict.status != "agrees":
            self.seeds_by_label[verdict.label].append(trial.seed)
        if verdict.is_failure:
            self.failures.append(trial)
        is_lowered = isinstance(case, Case) and "low thresholds" in case.patches
        (self.passes_when_lowered if is_lowered else self.passes).update(verdict.passes)
        if isinstance(case, Case) and verdict.status == "agrees":
            self.primitives.update(step.partition("(")[0] for step in case.steps or ())

    def __str__(self):
        counts = ", ".join(f"{count} {status}" for status, count in self.statuses.most_common())
        lines = [f"{self.statuses.total()} cases, {len(self.failures)} failures: {counts}"]
        for label, seeds in sorted(self.seeds_by_label.items()):
            lines.append(f"{len(seeds):6}  {label}  (seeds {', '.join(map(str, seeds[:_SEEDS_SHOWN]))})")
        if self.compiles:
            seconds, seeds = zip(*sorted(self.compiles, reverse=True), strict=True)
            times = ", ".join(f"{p}% {np.percentile(seconds, p):.2f}" for p in (50, 90, 99, 100))
            lines.append(f"CPU seconds of {len(seconds)} compiles: {times}  (slowest seeds {seeds[:5]})")
        lines.append("Programs that each CPU pass changed, with default and with low thresholds:")
        lines += [f"{self.passes[name]:6} {self.passes_when_lowered[name]:6}  {name}" for name in PASSES]
        if self.primitives:
            lines.append("Accepted primitives, in cases that agree:")
            lines += [f"{self.primitives[name]:6}  {name}" for name in PRIMITIVES]
        return "\n".join(lines)
