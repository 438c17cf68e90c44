"""Gives a random program a random sequence of the primitives that it accepts."""

from dataclasses import replace

from tests.fuzz import nests
from tests.fuzz.case import Case, accepts
from tests.fuzz.chains import ChainWriter
from tests.fuzz.options import draw_exact_options
from tests.fuzz.pipelines import random_pipeline
from tests.fuzz.primitives import MARKS, PRIMITIVES, Proposer

# Most random steps are refused, so a primitive is tried with several arguments.
TRIES = 4
# Few programs have anything for these, so they are tried on most.
SELDOM_POSSIBLE = ["precompute", "widen", "inline", "merge"]


def random_schedules(choose, target):
    case, favoured = _program(choose, target)
    yield case
    schedule = case.first_schedule(case.function())
    proposer = Proposer(schedule, choose, target)
    # Marks restrict what can follow, so they mostly come last.
    names = choose.sample([*PRIMITIVES, *favoured], choose.randint(4, 14))
    names = [*choose.sample(SELDOM_POSSIBLE, 3), *names, *choose.choices(MARKS, k=3)]
    attempts = [proposer.proposals(name, TRIES) for name in names]
    if target != "cpu":
        attempts.append(proposer.bindings())
    for attempt in attempts:
        for step in attempt:
            longer = replace(case, steps=(*case.steps, step))
            yield longer
            if accepts(schedule, step):
                case = longer
    yield case


def _program(choose, target):
    """A case with no steps yet, and the primitives that suit it."""
    options, is_simulated = draw_exact_options(choose, target), target != "cpu"
    style = choose.choice(["motifs", "motifs", "affine", "affine", "any", "chain", "chain", "pipeline"])
    is_large = not is_simulated and choose.random() < 0.3
    if style == "pipeline":
        parts = random_pipeline(choose, options, 400 if is_large else 24)
        favoured = ["compute_at"] * 5 + ["store_at", "inline", "split", "precompute"] * 3
    elif style == "chain":
        writer = ChainWriter(choose, options, 100_000 if is_large else 500, may_alias=False)
        writer.dtypes = [*writer.dtypes, *["float32"] * 6]
        parts, favoured = (
            writer.chain(choose.randint(3, 8)),
            ["rfactor", "compute_at", "tensorize", "prefetch"] * 2,
        )
    else:
        program = nests.NestProgram(choose, style, range(7, 22))
        budget = nests.SIMULATED if is_simulated else nests.MEDIUM if is_large else nests.SMALL
        parts = program.source, program.calls(budget, options, may_alias=False)
        favoured = [
            "transform",
            "transform",
            "merge",
            "move",
            "reorder",
            "skew",
            "tile",
            "fission",
            "rfactor",
        ]
    case = Case(*parts, options, steps=(), starts_automatic=choose.random() < 0.12)
    # A small program's parallel loops run on one thread, so only their order can show a fault.
    is_reversed = not is_simulated and choose.random() < (0.3 if is_large else 0.8)
    return replace(case, patches=("reversed tasks",) * is_reversed), favoured
