"""Heaps, merges of sparse vectors and a network simplex."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import LONGER, WIDER, distinct, distributions

POINTS, NEIGHBOURS = 30 * LONGER, 7


def heaps(rng):
    """Indices, priorities and flags. A descending row is a heap."""
    indices = rng.permuted(np.tile(np.arange(POINTS, dtype=np.int32), (POINTS, 1)), axis=1)
    priorities = -np.sort(-rng.random((POINTS, NEIGHBOURS), np.float32))
    return indices[:, :NEIGHBOURS].copy(), priorities, rng.integers(2, size=priorities.shape, dtype=np.uint8)


def push(rng):
    indices, priorities, _ = heaps(rng)
    return priorities[0], indices[0], rng.random(1, np.float32)[0], rng.integers(POINTS, dtype=np.int32)


def squared_distance(x, y):
    return ((x - y) ** 2).sum()


def candidates(rng):
    blocks = rng.integers(-1, POINTS, (2, POINTS, 4), np.int32)
    results = np.zeros((2, 60 * LONGER, 3), np.float32), np.zeros(2, np.int32)
    return (
        *results,
        *blocks,
        rng.random(POINTS, np.float32),
        rng.random((POINTS, 5), np.float32),
        squared_distance,
        2,
    )


def updates(rng):
    triples = np.dstack(
        [rng.integers(POINTS, size=(2, 40 * LONGER, 2)), rng.random((2, 40 * LONGER))]
    ).astype(np.float32)
    return heaps(rng), triples, rng.integers(40 * LONGER, size=2, dtype=np.int32), 2


def random_state(rng):
    return rng.integers(1 << 31, size=3)


def two_sparse_vectors(rng):
    first, second = (distinct(rng, count * LONGER, 40 * LONGER).astype(np.int32) for count in (15, 19))
    return first, rng.random(len(first), np.float32), second, rng.random(len(second), np.float32)


def two_distributions(rng):
    return distributions(rng, 9 * LONGER), distributions(rng, 9 * LONGER)


def network(rng):
    from pynndescent import optimal_transport as transport

    arcs, tree, graph = transport.allocate_graph_structures(6 * WIDER, 7 * WIDER, False)
    transport.initialize_supply(
        distributions(rng, 6 * WIDER), -distributions(rng, 7 * WIDER), graph, arcs.supply
    )
    transport.initialize_cost(rng.random((6 * WIDER, 7 * WIDER)), graph, arcs.cost)
    transport.initialize_graph_structures(graph, arcs, tree)
    return arcs, tree, graph, 1000


REPOSITORY = Repository(
    "https://github.com/lmcinnes/pynndescent",
    "bd4cacab5e02962d30fbd0e3c98030ec31a7a3b9",
    {
        "pynndescent.utils": {
            "simple_heap_push": push,
            "checked_heap_push": push,
            "deheap_sort": lambda rng: heaps(rng)[:2],
            "rejection_sample": lambda rng: (10, 15, random_state(rng)),
            "new_build_candidates": lambda rng: (heaps(rng), 5, random_state(rng), 2),
            "generate_graph_update_array": candidates,
            "apply_graph_update_array": updates,
        },
        "pynndescent.sparse": {
            "fast_intersection_size": lambda rng: two_sparse_vectors(rng)[::2],
            "sparse_sum": two_sparse_vectors,
            "sparse_dot_product": two_sparse_vectors,
            "dense_union": two_sparse_vectors,
            "sparse_euclidean": two_sparse_vectors,
            "sparse_wasserstein_1d": two_sparse_vectors,
        },
        "pynndescent.distances": {
            "correlation": two_distributions,
            "jensen_shannon_divergence": two_distributions,
            "circular_kantorovich": two_distributions,
        },
        "pynndescent.optimal_transport": {
            "network_simplex_core": network,
            "sinkhorn_distance": lambda rng: (*two_distributions(rng), rng.random((9 * LONGER,) * 2)),
        },
    },
)
