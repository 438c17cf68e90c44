"""The compiler's records behind the public objects."""

from dataclasses import replace

from looptc.api.compiled import Compiled
from looptc.api.handles import record_of
from looptc.pipeline import load, machine_code
from looptc.tools.view.pages import stage_text


def executable_of(compiled):
    return record_of(compiled).executable


def history_of(compiled):
    return record_of(compiled).compilation.history


def compiled_for(program, cpu):
    """Scheduled automatically for any processor. The code can be read even where it cannot run."""
    compilation = replace(record_of(program), cpu=cpu)
    return Compiled(load(compilation, compilation.target))


def loops_for(program, cpu):
    """The automatically scheduled loops as text, for a test whose structure depends on the processor."""
    return stage_text(replace(record_of(program), cpu=cpu), "scheduled")


def binary_of(subject, cpu):
    """The machine code of a program's or a schedule's loops as they stand."""
    return machine_code(record_of(subject).trace, subject._loops, cpu)
