"""A NumPy interpreter of tensor graphs, which checks each node against the contract as it goes."""

import numpy as np

from looptc.frontend.trace import ArrayArgument, FloatArgument, IntArgument, StaticArgument
from looptc.graph import nodes
from looptc.operations import PRIMITIVES, REDUCTIONS
from looptc.shapes.dims import to_index


def bind(trace, leaves):
    """The value of each symbol, or None if the trace is not valid for these leaves."""
    symbols = {}

    def matches(dims, values):
        return len(dims) == len(values) and all(
            value == (dim if isinstance(dim, int) else symbols.setdefault(dim.name, value))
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
                valid = type(leaf) is type(value) and leaf == value
        if not valid:
            return None
    conditions = trace.graph.shapes.conditions
    return symbols if all(c.holds(c.value.evaluate(symbols.__getitem__)) for c in conditions) else None


def evaluate(trace, leaves):
    """What the compiled function would return for a call with these leaves."""
    symbols = bind(trace, leaves)
    assert symbols is not None, "the trace is not valid for these arguments"
    graph, values = trace.graph, {}

    def size_of(dim):
        return to_index(graph.shapes.simplify(dim)).evaluate(symbols.__getitem__)

    for node in graph.nodes():
        shape = tuple(map(size_of, node.shape))
        _check_extents(node, graph.shapes)
        with np.errstate(all="ignore"):
            value = np.asarray(_compute(node, [values[x] for x in node.inputs], shape, leaves, size_of))
        assert (value.shape, value.dtype) == (shape, node.dtype), f"{node} gave {value.dtype}{value.shape}"
        values[node] = value
    outputs = [
        np.array(values[node], order="C") if node.shape else values[node][()] for node in graph.outputs
    ]
    if trace.finish is not None:
        return trace.finish(leaves, outputs)
    return tuple(outputs) if trace.returns_tuple else outputs[0]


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
            return leaves[position]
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
        case nodes.Transpose(axes):
            return operands[0].transpose(axes)
        case nodes.Reshape():
            return operands[0].reshape(shape)
        case nodes.Slice(starts, steps):
            return _read(operands[0], _region(map(size_of, starts), steps, shape), shape)
        case nodes.Update(starts, steps):
            result, value = operands[0].copy(), operands[1]
            region = _region(map(size_of, starts), steps, value.shape)
            if _read(result, region, value.shape).size:
                result[region] = value
            return result
        case nodes.Concatenate(axis):
            return np.concatenate(operands, axis)
        case nodes.Gather(axes):
            grid, subscripts = np.indices(shape), iter(operands[1:])
            return _read(operands[0], tuple(next(subscripts) if k is None else grid[k] for k in axes), shape)
        case nodes.Reduce(name, axes):
            reduction = REDUCTIONS[name]
            start = reduction.identity(node.dtype)
            return getattr(np, reduction.combine).reduce(operands[0], axes, node.dtype, initial=start)
        case nodes.CheckSubscripts(extent, axis):
            size = size_of(extent)
            for subscript in operands[0][(operands[0] < -size) | (operands[0] >= size)]:
                raise IndexError(f"index {subscript} is out of bounds for axis {axis} with size {size}")
            return operands[0]


def _primitive(name, operands, dtype):
    assert name in PRIMITIVES
    if name == "cast":
        return operands[0].astype(dtype)
    if name == "multiply_add":
        return operands[0] * operands[1] + operands[2]
    same = operands[1:] if name == "where" else operands[:1] if name == "ldexp" else operands
    assert len({operand.dtype for operand in same}) == 1, f"{name} has operands of mixed types"
    # Full arrays keep NumPy from its shortcuts for a constant exponent, which a kernel does not have.
    return getattr(np, name)(*(np.array(operand, ndmin=1) for operand in operands)).reshape(operands[0].shape)


def _region(starts, steps, shape):
    return np.ix_(*(start + step * np.arange(n) for start, step, n in zip(starts, steps, shape, strict=True)))


def _read(array, subscripts, shape):
    if 0 in shape:
        return np.empty(shape, array.dtype)
    for subscript, extent in zip(subscripts, array.shape, strict=True):
        assert subscript.min() >= 0 and subscript.max() < extent, "a kernel would read out of bounds"
    return np.asarray(array[subscripts])
