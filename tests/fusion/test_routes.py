"""The algebra of routes, against arrays that hold each point's own coordinates."""

import itertools
import random
from functools import reduce

import numpy as np
import pytest

import looptc as lt
from looptc.fusion.access import route_of_read
from looptc.fusion.elements import unflatten
from looptc.fusion.routes import (
    AppendAxis,
    Concat,
    DeleteAxis,
    Reshape,
    Slice,
    Transpose,
    Unsupported,
    carry,
    invert,
    simplify,
    spoiled,
    validate,
)
from looptc.ir.statements import loads
from looptc.symbolic.index import Index

NOTHING = -1


def extents(*sizes):
    return tuple(map(Index.of, sizes))


def numbered(shape):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def taken(array, positions, axis):
    """There is nothing beyond either end."""
    padded = np.insert(array, array.shape[axis], NOTHING, axis)
    return padded.take(np.where((positions >= 0) & (positions < array.shape[axis]), positions, -1), axis)


def follow(route, array):
    """A deleted axis keeps its first position, and an appended one repeats."""
    for step in route:
        match step:
            case Transpose(order):
                array = array.transpose(order)
            case AppendAxis(positions, sizes):
                for position, size in zip(positions, sizes, strict=True):
                    array = np.repeat(np.expand_dims(array, position), size.offset, position)
            case DeleteAxis(positions, _):
                array = np.asarray(
                    array[tuple(0 if k in positions else slice(None) for k in range(array.ndim))]
                )
            case Reshape(old, new):
                assert extents(*array.shape) == old
                array = array.reshape([size.offset for size in new])
            case Slice(axis, start, stride, part, _):
                array = taken(array, start.offset + stride * np.arange(part.offset), axis)
            case Concat(axis, start, stride, _, whole):
                at, rest = divmod(np.arange(whole.offset) - start.offset, stride)
                array = taken(array, np.where(rest, -1, at), axis)
    return array


def random_step(choose, shape, lossless):
    axis = choose.randrange(len(shape))
    size, kind = shape[axis], choose.randrange(4 if lossless else 6)
    if kind == 0:
        return Transpose(tuple(choose.sample(range(len(shape)), len(shape))))
    if kind == 1:
        return AppendAxis((choose.randint(0, len(shape)),), extents(choose.randint(1, 3)))
    if kind == 2:
        count = int(np.prod(shape[axis : axis + 2]))
        outer = choose.choice([k for k in range(1, count + 1) if count % k == 0])
        return Reshape(extents(*shape), extents(*shape[:axis], outer, count // outer, *shape[axis + 2 :]))
    if kind == 3:
        stride = choose.randint(1, 2)
        return Concat(axis, Index.of(choose.randint(0, 2)), stride, *extents(size, stride * size + 2))
    if kind == 4 and len(shape) > 1:
        return DeleteAxis((axis,), extents(size))
    start = choose.randrange(size)
    return Slice(axis, Index.of(start), 1, *extents(size - start, size))


def random_route(seed, lossless=False):
    choose = random.Random(seed)
    source = array = numbered([choose.choice([1, 2, 4, 4]) for _ in range(choose.randint(1, 3))])
    route = ()
    for _ in range(choose.randint(1, 7)):
        route += (random_step(choose, array.shape, lossless),)
        array = follow(route[-1:], array)
    return route, source, array


def test_simplifying_keeps_the_meaning_and_leaves_one_move_of_each_kind_between_reshapes():
    for seed in range(400):
        route, source, wanted = random_route(seed)
        short = simplify(route, extents(*source.shape))
        np.testing.assert_array_equal(follow(short, source), wanted, strict=True)
        kinds = [type(step) for step in short]
        assert (Reshape, Reshape) not in itertools.pairwise(kinds)
        for moves, run in itertools.groupby(kinds, lambda kind: kind not in (Reshape, Slice, Concat)):
            run = list(run)
            assert not moves or len(run) == len(set(run))


def test_a_route_and_its_inverse_are_the_identity():
    for seed in range(300):
        route, source, arrived = random_route(seed, lossless=True)
        np.testing.assert_array_equal(follow(invert(route), arrived), source, strict=True)
        assert invert(invert(route)) == route
        assert simplify(route + invert(route), extents(*source.shape)) == ()


def test_an_axis_that_arrives_in_step_holds_the_source_position():
    checked = 0
    for seed in range(400):
        route, source, arrived = random_route(seed)
        arrival = carry(route, extents(*source.shape))
        assert arrival.extents == extents(*arrived.shape)
        points = np.nonzero(arrived != NOTHING)
        coordinates = np.unravel_index(arrived[points], source.shape)
        for position, origin in enumerate(arrival.origins):
            if origin.offset is not None:
                np.testing.assert_array_equal(coordinates[min(origin.axes)], points[position] + origin.offset)
                checked += 1
    assert checked > 300


A, B = Index.of("a"), Index.of("b")


@pytest.mark.parametrize(
    ("subscripts", "shape"),
    [
        ([B, A], (4, 3)),
        ([A + 1, 2 * B + 1], (5, 9)),
        ([2 - A], (3,)),
        ([4 * A + B + 2], (15,)),
        ([3 * B + A, Index.of(1)], (12, 2)),
        (unflatten(4 * A + B, extents(2, 6)), (2, 6)),
        ([B // 2, B % 2, A], (2, 2, 3)),
    ],
)
def test_the_route_of_a_read_visits_what_its_subscripts_do(subscripts, shape):
    source = numbered(shape)
    route = route_of_read(subscripts, extents(*shape), dict(zip("ab", extents(3, 4), strict=True)))
    wanted = [
        [source[tuple(at.evaluate({"a": a, "b": b}.get) for at in subscripts)] for b in range(4)]
        for a in range(3)
    ]
    np.testing.assert_array_equal(follow(route, source), np.array(wanted), strict=True)


def test_an_unsupported_step_spoils_the_route():
    route = (Transpose((1, 0)), Unsupported("no"), Transpose((1, 0)))
    assert simplify(route, extents(2, 2)) == (Unsupported("no"),)
    assert validate(route, extents(2, 2), 0, 0) == "no"


def test_a_deleted_axis_is_parked_until_an_append_of_its_extent():
    loop, delete = extents(5, 7), DeleteAxis((1,), extents(7))
    assert "parked" in validate((delete,), loop, 0, 0)
    assert "parked" in validate((delete, AppendAxis((1,), extents(8))), loop, 0, 0)
    assert validate((delete, AppendAxis((1,), extents(7))), loop, 0, 0) is None


def test_an_axis_of_extent_one_or_that_the_source_lacks_is_removed():
    assert validate((DeleteAxis((1,), extents(1)),), extents(5, 1), 0, 0) is None
    assert validate((AppendAxis((1,), extents(7)), DeleteAxis((1,), extents(7))), extents(5), 0, 0) is None


def test_reductions_move_only_to_equal_reductions():
    square = extents(6, 6)
    assert validate((), square, 1, 1) is None
    assert validate((), square, 0, 1) is None
    assert "does not" in validate((), square, 1, 0)
    assert "differ" in validate((), square, 1, 2)
    assert "mix" in validate((Transpose((1, 0)),), square, 1, 1)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:].T,
        lambda x: x[::2, ::-1].reshape(3, 2, 4),
        lambda x: x.T[2:5].T[None],
        lambda x: x.reshape(2, 24)[1],
    ],
)
def test_the_route_of_an_inlined_value_is_where_the_compiled_code_puts_its_elements(view):
    x = numbered((6, 8))
    program = lt.jit(lambda x: view(x + 100) * 2).lower(x)
    decision = program.decisions[0]
    assert decision.fused and len(program.nests) == 1
    result = program.compile()(x)
    np.testing.assert_array_equal(follow(decision.route, x + 100) * 2, result.squeeze(), strict=True)


def random_view(choose, shape):
    axis = choose.randrange(len(shape))
    size, before = shape[axis], (slice(None),) * axis
    order, start = choose.sample(range(len(shape)), len(shape)), choose.randrange(size)
    part = slice(start, None, choose.choice([1, 1, 2, -1]))
    count = int(np.prod(shape[axis : axis + 2]))
    outer = choose.choice([k for k in range(1, count + 1) if count % k == 0])
    return choose.choice(
        [
            lambda x: x.transpose(order),
            lambda x: x[(*before, part)],
            lambda x: x.reshape(*shape[:axis], outer, count // outer, *shape[axis + 2 :]),
            lambda x: np.broadcast_to(np.expand_dims(x, axis), (*shape[:axis], 2, *shape[axis:])),
            lambda x: np.concatenate([np.full(shape, NOTHING), x], axis),
        ]
    )


def elements_loaded(program, x, is_needed):
    """What the lowered loops read of `x` by their own subscripts, in the iterations that need it."""
    (block,) = program._loops.blocks
    (load,) = (load for load in loads(block.statement) if load.buffer.name == "x")
    trips = [block.domain.dim_max_val(k).to_python() + 1 for k in range(len(block.axes))]
    for point in np.argwhere(is_needed.reshape(trips)).tolist():
        at = dict(zip(block.axes, point, strict=True)).get
        yield x[tuple(subscript.evaluate(at) for subscript in load.subscripts)]


def test_the_route_of_an_inlined_value_has_the_subscripts_of_the_lowered_loops():
    """A route that deletes an axis, or is spoiled, says that it does not know."""
    x, exact = numbered((4, 6)), 0
    for seed in range(150):
        choose, views, seen = random.Random(seed), [], x
        for _ in range(choose.randint(1, 4)):
            views.append(random_view(choose, seen.shape))
            seen = views[-1](seen)
        if np.count_nonzero(np.unique(seen) != NOTHING) < 2:
            continue

        def function(x, y, views=views):
            return reduce(lambda value, view: view(value), views, x + 1) * y

        program = lt.jit(function).lower(x, seen.copy())
        route, is_needed = program.decisions[0].route, seen.ravel() != NOTHING
        loaded = list(elements_loaded(program, x, is_needed))
        assert loaded == seen.ravel()[is_needed].tolist(), seed
        is_lossy = any(isinstance(step, DeleteAxis) and set(step.extents) != {1} for step in route)
        if not (is_lossy or spoiled(route)):
            assert follow(route, x).ravel()[is_needed].tolist() == loaded, (seed, route)
            exact += 1
    assert exact > 100
