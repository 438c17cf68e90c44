import itertools
import random

import numpy as np

from looptc.ir.analysis import dependences
from looptc.ir.loops import Block
from looptc.ir.statements import Buffer, Element, Store
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index

AXES, EXTENTS = ("o", "i", "j"), (2, 5, 3)
OUTER, N, J = map(Index.of, AXES)
SUBSCRIPTS = [N, N + 1, -N, 2 * N + 1, 2 * N + J, 3 * N + J, 3 * N - J, 3 * N + J + 1, 3 * N + J + OUTER]
SUBSCRIPTS += [N + J, N // 2, N % 2, N % 3, J, OUTER, 2 * N + J // 2]


def test_a_loop_carries_a_dependence_exactly_when_two_of_its_iterations_meet():
    rng, buffer = random.Random(0), Buffer("a", np.dtype(float), (Index.of(99),) * 2)
    ends = [end for at, extent in zip((OUTER, N, J), EXTENTS, strict=True) for end in (at, extent - 1 - at)]
    domain = polyhedra.where(ends, AXES)

    def touched(subscripts, o, i):
        points = (dict(zip(AXES, (o, i, j), strict=True)) for j in range(EXTENTS[2]))
        return {tuple(at.evaluate(point.get) for at in subscripts) for point in points}

    answers = set()
    for first in itertools.combinations(SUBSCRIPTS, 2):
        for second in (first, (rng.choice(SUBSCRIPTS), first[1]), (first[0], rng.choice(SUBSCRIPTS))):
            block = Block("a", AXES, domain, Store(Element(buffer, first), Element(buffer, second)))
            meet = any(
                touched(first, o, i) & (touched(first, o, other) | touched(second, o, other))
                for o in range(EXTENTS[0])
                for i, other in itertools.permutations(range(EXTENTS[1]), 2)
            )
            assert any(dependences.carried([block], 1)) == meet, (first, second)
            answers.add(meet)
    assert answers == {True, False}
