"""What a function reads from outside is read again at each call."""

import copy
import dataclasses
import enum
import functools
import operator
import types
from collections import defaultdict, deque, namedtuple

import numpy as np
import pytest

import looptc as lt
from tests.python.harness import SMALL as X
from tests.python.harness import compiles, needs_python

GAIN = 1.0
SETTINGS = {"gain": 2, "unused": object()}


class Mode(enum.Enum):
    UP, DOWN = 1, -1


class Layer:
    bias = 1.0

    def __init__(self, weights):
        self.weights, self.__private = weights, 3

    @property
    def doubled(self):
        return 2 * self.weights

    @classmethod
    def offset(cls):
        return cls.bias

    def __call__(self, x):
        return x * self.doubled + self.offset() + self.__private


class Shifted(Layer):
    def __call__(self, x):
        if x[0] > 0:
            return super().__call__(x) + 10
        return x * 1.0


@compiles
def test_globals_items_and_cells(decorate):
    global GAIN
    GAIN, SETTINGS["gain"], shift = 1.0, 2, 0
    f, results = decorate(lambda x: x * GAIN * SETTINGS["gain"] + shift), []
    for values in ((1.0, 2, 0), (-0.0, 2, 0), (0.0, 2, 0), (2, 3.5, True), (2, 2**40, 1j)):
        GAIN, SETTINGS["gain"], shift = values
        results.append(f(X))
    return results


@compiles
def test_attributes_properties_and_classes(decorate):
    f, layer = decorate(lambda x, model: model(x)), Shifted(X.copy())
    results = [f(X, layer)]
    layer.weights *= 2
    results.append(f(X, layer))
    layer.weights = np.arange(4)
    results.append(f(X, layer))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Layer, "bias", 7.0)
        results.append(f(X, layer))
        patch.setattr(Layer, "doubled", property(lambda self: 5))
        results.append(f(X, layer))
    layer.offset = lambda: 100
    return [*results, f(X, layer), f(X, Layer(X))]


@compiles
def test_a_helper_that_is_replaced_or_edited(decorate):
    def helper(x, by=1):
        return x + by

    f = decorate(lambda x: helper(x))
    results = [f(X)]
    helper.__defaults__ = (2,)
    results.append(f(X))
    helper.__code__ = (lambda x, by=1: x * by).__code__
    results.append(f(X))
    helper = functools.partial(np.multiply, 5)
    return [*results, f(X)]


@compiles
def test_lists_that_grow_and_attributes_that_appear(decorate):
    model = types.SimpleNamespace(layers=[X])

    @decorate
    def f(x):
        for layer in model.layers:
            x = x * layer
        return x + getattr(model, "shift", 0) + SETTINGS.get("late", 0)

    results = [f(X)]
    model.layers.append(X + 1)
    results.append(f(X))
    model.shift = 4
    results.append(f(X))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(SETTINGS, "late", 9)
        return [*results, f(X)]


@compiles
def test_fields_keep_their_types(decorate):
    @dataclasses.dataclass(frozen=True, slots=True)
    class Options:
        gain: float
        mode: Mode = Mode.UP

    f = decorate(lambda x, options: x * options.gain * (1 if options.mode is Mode.UP else -1))
    return [f(np.int8([100]), options) for options in (Options(2), Options(2.0), Options(True, Mode.DOWN))]


@compiles
def test_an_argument_whose_closure_holds_an_array_comes_before_others(decorate):
    weights = X + 1
    return decorate(lambda scale, x, n: scale(x) + n)(lambda y: y * weights, X, 3)


@compiles
def test_objects_that_are_or_are_not_the_same(decorate):
    f, first = decorate(lambda x, a, b: x * (a is b) + (a == b)), Layer(X)
    return [f(X, first, other) for other in (Layer(X), first, Layer(X))]


@compiles
def test_captured_arrays_are_written_and_returned(decorate):
    model = Layer(np.ones(4))

    @decorate
    def step(x):
        model.weights -= x / 8
        return model.weights, model.weights[1:], model

    whole, part, same = step(X)
    part[:] = 7
    step(model.weights)
    step(model.weights[::-1])
    return whole is model.weights, same is model, model.weights


@compiles
def test_values_that_python_needs_are_kept_behind_a_check(decorate):
    table = np.array([[2.0, 0], [0, 4]])
    return [decorate(lambda x: np.poly(table)[1:] * x)(X[:2]), table.fill(1)]


@pytest.mark.python
def test_a_folded_array_that_changes():
    table = np.array([[2.0, 0], [0, 4]])
    f = lt.jit(lambda x: np.poly(table)[1:] * x)
    for scale in (1, 2, 4):
        table *= scale
        assert f(X[:2]).tolist() == f.__wrapped__(X[:2]).tolist()


@compiles
def test_objects_made_inside_and_memoised_helpers(decorate):
    Pair = namedtuple("Pair", "low high")

    @dataclasses.dataclass(frozen=True)
    class Vector:
        x: object

        def __add__(self, other):
            return Vector(self.x + other.x + GAIN)

    @functools.cache
    def table(n):
        return np.arange(n)

    f = decorate(lambda x: Pair((Vector(x) + Vector(x)).x, table(len(x)) * 1))
    first = f(X)
    table(4)[:] = 9
    return first, f(X)


@compiles
def test_special_names_of_a_class(decorate):
    class Doubled(Layer):
        def __init__(self, x):
            Layer.__init__(self, 2 * x)

    f = decorate(
        lambda x, layer: (Doubled(x).weights + layer.__class__.bias + len(layer.__dict__), Layer.__name__)
    )
    first = f(X, Layer(X))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Layer, "bias", 7.0)
        return first, f(X, Layer(X))


@needs_python
def test_a_key_that_is_a_run_time_value(decorate):
    f = decorate(lambda x, key: {key: x + 1})
    return f(X, 1), f(X, 2)


@needs_python
def test_a_row_of_a_list_that_data_picks_is_written(decorate):
    @decorate
    def f(x):
        counts = [[0, 0], [0, 0]]
        for value in x:
            counts[int(value > 2)][1] += 1
        return counts

    return f(X)


@compiles
def test_results_that_share_memory(decorate):
    @decorate
    def f(x):
        y = np.outer(x, x)
        return y, y[1], y.T[::2], np.where(x[0] > 0, 1, 2), x.reshape(2, 2)[np.argmin(x[:2])]

    x = X.copy()
    whole, row, columns, choice, pair = f(x)
    row[:], columns[0], pair[:] = 0, -1, 5
    return whole, choice, x


@compiles
def test_an_argument_that_only_some_paths_return(decorate):
    @decorate
    def shrunk(x, y):
        while x.max() > 10:
            x = x / 2
        return x, (y if y[0] > 1 else -y)

    small, large = X.copy(), X * 8
    return [
        [result is argument for result, argument in zip(shrunk(a, a), (a, a), strict=True)]
        for a in (small, large)
    ]


@needs_python
def test_a_default_is_code(decorate):
    counts = defaultdict(int)
    f = decorate(lambda x, key: x + counts[key])
    return f(X, "a"), f(X, "b"), counts


@needs_python
def test_a_copy_of_an_object(decorate):
    return decorate(lambda layer: copy.deepcopy(layer).weights)(Layer(X)) is X


def test_what_changes_does_not_compile_each_time():
    state = types.SimpleNamespace(step=0, rate=0.0, data=np.ones(2))
    f = lt.kernel(lambda x, act: act(x * state.rate + state.step + state.data.sum()))
    for number in range(2, 12):
        state.step, state.rate, state.data = number, 1 / number, np.ones(number)
        assert (
            f(X, lambda y, number=number: y - number).tolist()
            == (X * state.rate + number + number - number).tolist()
        )
    assert len(f.variants) == 2 and f.variants[1].reason.endswith("has changed")


def test_a_constant_is_compiled_in_and_cannot_change():
    weights = lt.constant(X)
    f = lt.kernel(lambda x: x * np.sort(weights[::-1]))
    assert f(X).tolist() == (X * X).tolist() and not np.shares_memory(weights, X)
    with pytest.raises(ValueError, match="WRITEABLE"):
        weights.flags.writeable = True
    weights = lt.constant(-X)
    assert f(X).tolist() == [-4, -6, -6, -4]


def test_a_program_is_a_snapshot():
    weights = X.copy()
    compiled = lt.jit(lambda x: x * weights).lower(X).compile()
    weights[:] = 0
    assert compiled(X).tolist() == (X * X).tolist()


def test_numbas_helpers_are_traced_through_their_python():
    module = types.ModuleType("numba.core")
    exec("class prange: pass\nclass Dispatcher: nopython_signatures = ()", vars(module))
    prange, helper = module.prange, module.Dispatcher()

    def total(x):
        result = 0.0
        for i in prange(len(x)):
            result += x[i]
        return result

    helper.py_func = total
    assert lt.kernel(lambda x: helper(x) + 1)(X) == 11


@pytest.mark.python
def test_a_captured_list_is_returned_itself_when_arguments_overlap():
    log = [1.0]

    @lt.jit
    def f(a, b):
        a[0] = b[1]
        return log, b

    x = np.arange(4.0)
    found, view = f(x, x[::-1])
    assert found is log and np.shares_memory(view, x) and x[0] == 2


@pytest.mark.python
def test_a_captured_array_that_python_reads_is_returned_itself_from_a_branch():
    table = np.array([3.0, 1.0, 2.0])

    @lt.jit
    def f(x):
        return table if x[0] > np.sort_complex(table)[2].real else x * 2

    assert f(np.full(3, 5.0)) is table


def test_a_history_that_grows_does_not_compile_again_and_again():
    history = []

    def step(x):
        if not history:
            return x * 1.0
        return x + history[-1] * len(history) - history[0]

    compiled = lt.kernel(step)
    for _ in range(12):
        np.testing.assert_array_equal(compiled(X), step(X))
        history.append(step(X) % 7)
    assert len(compiled.variants) <= 3
    history.clear()
    np.testing.assert_array_equal(compiled(X), X)


def _matched(history):
    match history:
        case [first, _, *_]:
            return first
    return -1.0


def _sliced_in_a_try(history):
    try:
        return sum(history[1:])
    except TypeError:
        return -1.0


@pytest.mark.parametrize(
    "use",
    [
        sum,
        operator.length_hint,
        _matched,
        _sliced_in_a_try,
        lambda history: np.array(history).sum(),
        lambda history: history[1:][-1] if len(history) > 1 else 0.5,
        lambda history: history[2] if len(history) > 2 else 0.5,
        lambda history: history == [1.0, 2.0],
        lambda history: isinstance(history, list) + (2.0 in history),
    ],
)
def test_any_other_use_of_a_growing_list_sees_it_whole(use):
    history = []
    compiled = lt.kernel(lambda x: x + use(history))
    for count in range(1, 5):
        history.append(float(count))
        np.testing.assert_array_equal(compiled(X), X + use(history))


@needs_python
def test_match_takes_a_deque_for_a_sequence(decorate):
    queue = deque([3.0, 4.0])
    return decorate(lambda x: x + _matched(queue))(X)
