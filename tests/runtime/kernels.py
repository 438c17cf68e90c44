"""Hand-written kernels, to test the runtime without the compiler."""

import numpy as np

from looptc.codegen.indices import emit_index
from looptc.codegen.kernel import KERNEL_NAME, CheckSite, Kernel
from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import I64, POINTER, VOID
from looptc.errors import user_location
from looptc.graph.nodes import Input, Iota, Node
from looptc.graph.program import Graph
from looptc.runtime.executable import CpuExecutable
from looptc.runtime.plan import build_binary
from looptc.runtime.records import word
from looptc.runtime.signature import Trace
from looptc.support.pytrees import flatten
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import Index
from looptc.targets.cpu import host_cpu

INT64 = np.dtype("int64")


def build(arguments, outputs=((),), body=None, *, inputs=(), shapes=None, scratch=0, cpu=None, **options):
    """A variant whose kernel is `body(function, arrays, evaluate, scratch, fault)`, with int64 outputs.

    `inputs` lists the positions of the arguments that the kernel reads.
    """
    shapes = shapes or Shapes()
    module = Module()
    function = module.function(KERNEL_NAME, VOID, [POINTER] * 4, exported=True)
    table, symbol_table, scratch_pointer, fault = function.parameters
    names = tuple(reversed(shapes.labels))
    symbols = {name: word(symbol_table, k).load(I64) for k, name in enumerate(names)}
    constants = options.pop("constants", ())
    arrays = [word(table, k).load(POINTER) for k in range(len(inputs) + len(constants) + len(outputs))]
    if body:
        body(
            function, arrays, lambda dim: emit_index(function, Index.of(dim), symbols), scratch_pointer, fault
        )
    graph = Graph(
        "sample",
        tuple(Node(Input(position, arguments[position].name), (), (), INT64) for position in inputs),
        tuple(Node(Iota(), (), shape, INT64) for shape in outputs),
        (),
        shapes,
    )
    checks = (CheckSite(0, None), CheckSite(2, user_location()))
    work = Index.of(options.pop("work", 1))
    kernel = Kernel(constants, names, Index.of(scratch), Index.of(0), checks, work, module)
    trace = Trace(graph, tuple(arguments), options.pop("finish", None), **options)
    cpu = cpu or host_cpu()
    return CpuExecutable(
        trace, flatten([None] * len(arguments), {})[1], build_binary(trace, kernel, cpu), cpu
    )
