"""A NumPy interpreter of tensor graphs and their steps, which checks each node against the contract."""

import ctypes
from itertools import count, takewhile

import numpy as np

from looptc.graph import nodes, statements
from looptc.graph.operations import PRIMITIVES, REDUCTIONS
from looptc.runtime.signature import ArrayArgument, FloatArgument, IntArgument, StaticArgument
from looptc.support.weak import strong
from looptc.symbolic.index import Index


def bind(trace, leaves):
    """The value of each symbol, or None if the trace is not valid for these leaves."""
    symbols = {}

    def matches(dims, values):
        return len(dims) == len(values) and all(
            value == (dim if isinstance(dim, int) else symbols.setdefault(str(dim), value))
            for dim, value in zip(dims, values, strict=True)
        )

    for argument, leaf in zip(trace.arguments, leaves, strict=True):
        match argument:
            case ArrayArgument(dtype=dtype, shape=shape, strides=strides):
                layout = leaf.flags.c_contiguous if strides is None else matches(strides, leaf.strides)
                valid = leaf.dtype == dtype and matches(shape, leaf.shape) and layout
            case IntArgument(symbol=symbol):
                symbols[symbol], valid = leaf, type(leaf) is int
            case FloatArgument(pinned=pinned):
                valid = type(leaf) is float and (pinned is None or pinned.hex() == leaf.hex())
            case StaticArgument(value=value):
                valid = type(leaf) is type(strong(value)) and leaf == value
        if not valid:
            return None
    conditions = trace.graph.shapes.conditions
    return symbols if all(c.holds(c.value.evaluate(symbols.__getitem__)) for c in conditions) else None


def evaluate(trace, leaves):
    """What the compiled function would return for a call with these leaves."""
    symbols = bind(trace, leaves)
    assert symbols is not None, "the trace is not valid for these arguments"
    outputs = _Interpreter(trace.graph, leaves, symbols).outputs()
    if trace.finish is not None:
        return trace.finish(leaves, outputs)
    return tuple(outputs) if trace.returns_tuple else outputs[0]


class _Left(Exception):
    """A `Leave`, with its loop's symbol."""


class _Interpreter:
    """Computes each node where it was made, and forgets it where its list of steps ends."""

    def __init__(self, graph, leaves, symbols):
        self.graph, self.leaves, self.symbols = graph, leaves, symbols
        self.values, self.memory, self.failure = {}, {}, None
        self.needed = set(graph.nodes())

    def outputs(self):
        for step in self.graph.statements or [statements.Made(tuple(self.graph.nodes()))]:
            self.step(step)
        if self.failure:
            raise self.failure
        results = [self.values[node] for node in self.graph.outputs]
        return [x if callable(x) else np.array(x, order="C") if x.shape else x[()] for x in results]

    def size_of(self, dim, axes=None):
        return Index.of(self.graph.shapes.simplify(dim)).evaluate((self.symbols | (axes or {})).__getitem__)

    def run(self, body, **counter):
        outer = self.values, self.symbols
        self.values, self.symbols = dict(self.values), {**self.symbols, **counter}
        try:
            for step in body:
                self.step(step)
        finally:
            self.values, self.symbols = outer

    def step(self, step):
        match step:
            case statements.Made(made):
                for node in filter(self.needed.__contains__, made):
                    self.values[node] = self.compute(node)
            case statements.Assign(targets, values):
                for target, value in zip(targets, values, strict=True):
                    assert (target.dtype, len(target.shape)) == (value.dtype, len(value.shape))
                    self.store(target, self.values[value])
            case statements.Call():
                self.call(step)
            case statements.Verify(check):
                assert check in self.values
            case statements.Fail(error, message):
                self.failure = self.failure or error(message)
            case statements.Let(symbol, value):
                self.symbols[symbol] = int(self.values[value])
            case statements.Leave(symbol, condition) if self.values[condition]:
                raise _Left(symbol)
            case statements.ForRange(_, start, stop):
                self.loop(step, range(self.size_of(start), self.size_of(stop)))
            case statements.Repeat():
                self.loop(step, takewhile(lambda _: not self.failure, count()))
            case statements.Branch(nodes.Node() as condition, body, otherwise):
                self.run(body if self.values[condition] else otherwise)
            case statements.Branch(test, body, otherwise):
                self.run(body if any(all(self.size_of(x) >= 0 for x in dims) for dims in test) else otherwise)

    def call(self, call):
        """The routine itself, on contiguous copies."""
        if call.callee.has_effect and self.failure:
            return
        targets = [
            self.present(x) if k < call.changed else np.zeros([*map(self.size_of, x.shape)], x.dtype)
            for k, x in enumerate(call.targets)
        ]
        arrays = [np.array(x, order="C") for x in (*map(self.values.get, call.operands), *targets)]
        steps = [x.strides[0] for x in arrays] + [step for x in arrays for step in x.strides[1:]]
        lists = [x.ctypes.data for x in arrays], [*map(self.size_of, call.dims)], steps
        loop, context, auxiliary = call.addresses.operation.array.tolist()
        routine = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 5)(loop)
        status = routine(context, *((ctypes.c_int64 * len(x))(*x) for x in lists), auxiliary)
        if status:
            error, message = call.callee.failures[status - 1]
            self.failure = self.failure or error(message)
        for target, value in zip(call.targets, arrays[len(call.operands) :], strict=True):
            read = nodes.ancestors([target])[0]
            if not any(target is x for x in call.targets[: call.changed]):
                self.memory[read.operation.variable] = np.zeros([*map(self.size_of, read.shape)], read.dtype)
            self.store(target, value)

    def present(self, target):
        """What a part of a variable holds now."""
        if not target.inputs:
            return self.compute(target)
        shape = tuple(map(self.size_of, target.shape))
        return _compute(target, [self.present(target.inputs[0])], shape, (), self.size_of)

    def loop(self, loop, counters):
        try:
            for counter in counters:
                self.run(loop.body, **{loop.symbol: counter})
        except _Left as left:
            if left.args != (loop.symbol,):
                raise

    def array(self, variable):
        if variable.argument is not None:
            return self.leaves[variable.argument.operation.position]
        return self.memory[variable]

    def compute(self, node):
        shape = tuple(map(self.size_of, node.shape))
        _check_extents(node, self.graph.shapes)
        operands = [self.values[source] for source in node.inputs]
        match node.operation:
            case nodes.Read(variable):
                value = np.zeros(shape, node.dtype) if self.failure else self.array(variable).copy()
            case nodes.Release(variable):
                return _allocated(self.memory.get(variable, np.zeros(0)))
            case nodes.CheckSubscripts(failure=(error, message)):
                value = operands[0]
                self.failure = self.failure or (error(message) if value else None)
            case nodes.CheckSubscripts(extent, axis):
                value, size = operands[0], self.size_of(extent)
                for subscript in value[(value < -size) | (value >= size)]:
                    message = f"index {subscript} is out of bounds for axis {axis} with size {size}"
                    self.failure = self.failure or IndexError(message)
            case _:
                with np.errstate(all="ignore"):
                    value = np.asarray(_compute(node, operands, shape, self.leaves, self.size_of))
        assert (value.shape, value.dtype) == (shape, node.dtype), f"{node} gave {value.dtype}{value.shape}"
        return value

    def store(self, target, value):
        assert value.shape == tuple(map(self.size_of, target.shape))
        *views, read = reversed(nodes.ancestors([target]))
        variable = read.operation.variable
        if not views and variable.argument is None:
            self.memory[variable] = value.copy()
            return
        array = self.array(variable)
        places = np.arange(array.size).reshape(array.shape)
        for view in reversed(views):
            assert isinstance(view.operation, nodes.SliceView | nodes.TransposeView | nodes.ReshapeView)
            places = _compute(view, [places], tuple(map(self.size_of, view.shape)), (), self.size_of)
        array.flat[places.ravel()] = value.ravel()


def _allocated(array):
    """An array whose size is data is given as a GPU gives it: by a function of its shape and type."""
    data = array.tobytes()
    return lambda shape, dtype: np.frombuffer(data, dtype, int(np.prod(shape))).reshape(shape).copy()


def _check_extents(node, shapes):
    """Extents that the contract calls equal must be so as expressions, and not only in value."""
    match node.operation:
        case nodes.Elementwise():
            pairs = [pair for x in node.inputs for pair in zip(x.shape, node.shape, strict=True)]
        case nodes.Broadcast(axes):
            assert list(axes) == sorted(axes)
            pairs = zip(node.inputs[0].shape, [node.shape[axis] for axis in axes], strict=True)
        case nodes.Gather(axes):
            pairs = [(node.inputs[0].shape[k], node.shape[a]) for k, a in enumerate(axes) if a is not None]
            pairs += [pair for x in node.inputs[1:] for pair in zip(x.shape, node.shape, strict=True)]
        case nodes.Concatenate(axis):
            pairs = [(d, node.shape[k]) for x in node.inputs for k, d in enumerate(x.shape) if k != axis]
        case _:
            pairs = []
    assert all(shapes.equal(*pair) for pair in pairs), f"extents differ in {node}"


def _compute(node, operands, shape, leaves, size_of):
    match node.operation:
        case nodes.Input(position):
            return np.array(leaves[position])
        case nodes.Constant(array):
            return array
        case nodes.Literal(data):
            return np.frombuffer(data, node.dtype)[0]
        case nodes.SizeValue(value):
            return np.int64(size_of(value))
        case nodes.Iota():
            return np.arange(shape[0])
        case nodes.Elementwise(name):
            return _primitive(name, operands, node.dtype)
        case nodes.Broadcast(axes):
            aligned = [extent if axis in axes else 1 for axis, extent in enumerate(shape)]
            return np.broadcast_to(operands[0].reshape(aligned), shape)
        case nodes.TransposeView(axes):
            return operands[0].transpose(axes)
        case nodes.ReshapeView():
            return operands[0].reshape(shape)
        case nodes.SliceView(starts, strides):
            return _read(operands[0], _region(map(size_of, starts), strides, shape), shape)
        case nodes.Update(starts, strides):
            result, value = operands[0].copy(), operands[1]
            region = _region(map(size_of, starts), strides, value.shape)
            if _read(result, region, value.shape).size:
                result[region] = value
            return result
        case nodes.Reindex(names, subscripts):
            points = [dict(zip(names, point, strict=True)) for point in np.ndindex(shape)]
            at = [np.reshape([size_of(dim, point) for point in points], shape) for dim in subscripts]
            return _read(operands[0], tuple(at), shape)
        case nodes.Concatenate(axis):
            return np.concatenate(operands, axis)
        case nodes.Gather(axes):
            grid, subscripts = np.indices(shape), iter(operands[1:])
            return _read(operands[0], tuple(next(subscripts) if k is None else grid[k] for k in axes), shape)
        case nodes.Reduce(name, axes):
            reduction = REDUCTIONS[name]
            start = reduction.identity(node.dtype)
            return getattr(np, reduction.combine).reduce(operands[0], axes, node.dtype, initial=start)
        case nodes.Scan(name, axis):
            return _scan(name, axis, node, *operands)
        case nodes.Scatter() as scatter:
            return _scatter(scatter, operands[0].copy(), operands[1], operands[2:])
        case nodes.Sort(_, gives_order):
            return (np.argsort if gives_order else np.sort)(operands[0], kind="stable")
        case nodes.Compress(axis):
            return np.take(operands[0], np.argsort(~operands[1], kind="stable"), axis)


def _scan(name, axis, node, terms, start=None, flags=None):
    terms = np.moveaxis(terms, axis, 0)
    totals = [] if start is None else [np.broadcast_to(start, terms.shape[1:])]
    for k, term in enumerate(terms):
        total = _primitive(name, [totals[-1], term], node.dtype) if totals else term.astype(node.dtype)
        totals.append(total if flags is None else np.where(np.take(flags, k, axis), total, totals[-1]))
    if len(node.shape) < terms.ndim:
        return totals[-1]
    return np.moveaxis(np.array(totals, node.dtype).reshape(terms.shape), 0, axis)


def _scatter(scatter, result, values, data):
    for point in np.ndindex(values.shape[: scatter.place + data[0].ndim]):
        picked = [subscripts[point[scatter.place :]] for subscripts in data]
        if not all(picked[len(scatter.axes) :]):
            continue
        key = [*point[: scatter.place], *[slice(None)] * (result.ndim - scatter.place)]
        for axis, number, at in zip(scatter.axes, scatter.checked, picked, strict=False):
            key[axis], size = at, result.shape[axis]
            assert 0 <= at < size or number is not None, "a kernel would write out of bounds"
            if not -size <= at < size:
                raise IndexError(f"index {at} is out of bounds for axis {number} with size {size}")
        value = values[point]
        if scatter.name is not None:
            operands = [result[tuple(key)].astype(scatter.types[0]), value][: 2 - scatter.is_unary]
            value = _primitive(scatter.name, operands, scatter.types[1])
            value = value.astype(np.int64) if result.dtype == np.uint32 else value
        result[tuple(key)] = value.astype(result.dtype)
    return result


def _primitive(name, operands, dtype):
    assert name in PRIMITIVES
    if name == "cast":
        return operands[0].astype(dtype)
    if name == "bit_cast":
        return np.array(operands[0]).view(dtype)
    same = operands[1:] if name == "where" else operands[:1] if name == "ldexp" else operands
    assert len({operand.dtype for operand in same}) == 1, f"{name} has operands of mixed types"
    # Full arrays keep NumPy from its shortcuts for a constant exponent, which a kernel does not have.
    return (
        PRIMITIVES[name]
        .evaluate(*(np.array(operand, ndmin=1) for operand in operands))
        .reshape(operands[0].shape)
    )


def _region(starts, strides, shape):
    return np.ix_(
        *(start + step * np.arange(n) for start, step, n in zip(starts, strides, shape, strict=True))
    )


def _read(array, subscripts, shape):
    if 0 in shape:
        return np.empty(shape, array.dtype)
    for subscript, extent in zip(subscripts, array.shape, strict=True):
        assert subscript.min() >= 0 and subscript.max() < extent, "a kernel would read out of bounds"
    return np.asarray(array[subscripts])
