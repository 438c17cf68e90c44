"""Confirms by enumeration that the conflict which a refusal shows is real."""

import re

import numpy as np

from looptc.symbolic import polyhedra

# Enumerating a larger domain would take longer than compiling it.
MOST_POINTS = 3000


def iterations(block, witness, wanted):
    """The block's iterations at the witness's sizes. Outer loops are held at `wanted` if there are many."""
    points = block.domain
    for k in range(points.dim(polyhedra.PARAMETER)):
        value = witness.parameters.get(points.get_dim_name(polyhedra.PARAMETER, k), 0)
        points = points.fix_val(polyhedra.PARAMETER, k, polyhedra.number(value))
    points = points.project_out(polyhedra.PARAMETER, 0, points.dim(polyhedra.PARAMETER))
    for k, value in enumerate(wanted.values()):
        spans = [points.dim_max_val(d).sub(points.dim_min_val(d)) for d in range(len(wanted))]
        counts = [float(span.to_python() + 1) if span.is_int() else np.inf for span in spans]
        if np.prod(counts) > MOST_POINTS:
            points = points.fix_val(polyhedra.SET, k, polyhedra.number(value))
    found = []
    points.foreach_point(
        lambda point: found.append(
            {
                axis: point.get_coordinate_val(polyhedra.SET, k).to_python()
                for k, axis in enumerate(block.axes)
            }
        )
    )
    return found


def confirm(witness, message):
    """Both iterations run, they are different ones, they touch the element named, and one writes it."""
    conflict = witness.conflict
    sides = (
        (conflict.first, conflict.first_access, witness.first),
        (conflict.second, conflict.second_access, witness.second),
    )
    touched = []
    for block, access, point in sides:
        assert point in iterations(block, witness, point)
        assert ", ".join(f"{axis}={value}" for axis, value in point.items()) in message
        value_of = (witness.parameters | point).__getitem__
        if witness.is_certain and all(polyhedra.parameter_value(p).atom == p for p in witness.parameters):
            assert all(bound.evaluate(value_of) >= 0 for bound in access.element.guard)
            touched.append(
                (access.element.buffer, [at.evaluate(value_of) for at in access.element.subscripts])
            )
    assert conflict.first_access.writes or conflict.second_access.writes
    if touched:
        assert touched[0] == touched[1]
        buffer, element = touched[0]
        assert re.search(rf"{re.escape(buffer.name + (str(element) if element else ''))}, which", message)
