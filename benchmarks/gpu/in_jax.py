"""The workloads for `jax.jit`. Those that `jax.numpy` cannot run are as a JAX user would write them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.catalogue import Workload
from benchmarks.gpu.cooperative import VOCABULARY
from benchmarks.gpu.hosted import SETTLED, STEPS


def function_of(workload: Workload) -> Callable[..., Any]:
    return _REWRITTEN.get(workload.name) or workload.function(jnp)


def _embedding_gradient(rows: jax.Array, tokens: jax.Array) -> jax.Array:
    return jnp.zeros((VOCABULARY, rows.shape[1]), rows.dtype).at[tokens].add(rows)


def _neighbours(u: jax.Array) -> jax.Array:
    p = jnp.pad(u, 1)
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]


def _convergence_loop(source: jax.Array) -> jax.Array:
    def sweep(state: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
        new = source + 0.2 * _neighbours(state[0])
        return new, jnp.max(jnp.abs(new - state[0]))

    return jax.lax.while_loop(lambda state: state[1] > SETTLED, sweep, (source, jnp.inf))[0]


_REWRITTEN: dict[str, Callable[..., Any]] = {
    "byte_product": lambda x, weight: jnp.matmul(x, weight.T, preferred_element_type=jnp.int32),
    "embedding_gradient": _embedding_gradient,
    "time_loop": lambda u: jax.lax.fori_loop(0, STEPS, lambda _, u: 0.25 * _neighbours(u), u),
    "convergence_loop": _convergence_loop,
}
