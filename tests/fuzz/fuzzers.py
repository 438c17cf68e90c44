"""The kinds of case, and how a seed becomes one."""

import random

from tests.fuzz.chains import random_chains
from tests.fuzz.draws import random_draws
from tests.fuzz.loops import random_loops
from tests.fuzz.nests import random_nests
from tests.fuzz.objects import random_objects
from tests.fuzz.programs import random_programs
from tests.fuzz.records import random_records
from tests.fuzz.schedules import random_schedules
from tests.fuzz.writer import random_arrays, random_operations

GENERATORS = {
    "chains": random_chains,
    "nests": random_nests,
    "schedules": random_schedules,
    "operations": random_operations,
    "arrays": random_arrays,
    "loops": random_loops,
    "programs": random_programs,
    "draws": random_draws,
    "records": random_records,
    "objects": random_objects,
}
# A GPU takes no generators, records or dates.
CPU_ONLY = ("draws", "records")


def drafts_of(kind, seed, target="cpu"):
    """The last draft is the case. An earlier one comes before each use of the compiler, which may crash."""
    return GENERATORS[kind](random.Random(f"{kind} {seed}"), target)
