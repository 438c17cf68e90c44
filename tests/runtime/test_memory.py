import ctypes
import pickle
from ctypes import c_size_t, c_void_p

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

from looptc.runtime.memory import (
    GIVE_NAME,
    HUGE_BLOCK_BYTES,
    IDLE_BLOCKS_LIMIT,
    TAKE_NAME,
    MemoryPool,
    memory_pool,
)
from tests.runtime.kernels import build

LIMIT = 1 << 20


class Allocator:
    def __init__(self):
        self.pool = MemoryPool(LIMIT)

    def call(self, name, *arguments):
        signature = ctypes.PYFUNCTYPE(c_void_p, c_void_p, *[c_size_t] * len(arguments))
        return signature(self.pool.imports[name])(None, *arguments)

    def take(self, size):
        return self.call(TAKE_NAME, size)

    def give(self, block):
        self.call(GIVE_NAME, block, 0)


@pytest.fixture
def allocator():
    return Allocator()


def test_blocks_are_aligned_and_disjoint(allocator):
    sizes = [0, 1, 63, 4096, 100_001, HUGE_BLOCK_BYTES, HUGE_BLOCK_BYTES + 1]
    blocks = [allocator.take(size) for size in sizes]
    for fill, (block, size) in enumerate(zip(blocks, sizes, strict=True)):
        assert block % 64 == 0
        ctypes.memset(block, fill, size)
    for fill, (block, size) in enumerate(zip(blocks, sizes, strict=True)):
        assert ctypes.string_at(block, size) == bytes([fill]) * size
        allocator.give(block)
    assert blocks[-1] % 4096 != blocks[-2] % 4096


def test_a_block_is_reused_only_for_a_close_size(allocator):
    block = allocator.take(10_000)
    allocator.give(block)
    assert block not in (allocator.take(10_001), allocator.take(5_000))
    assert allocator.take(9_000) == block
    assert allocator.take(9_000) != block


def test_idle_memory_is_bounded_and_the_newest_stays(allocator):
    for block in [allocator.take(size) for size in (400_000, 400_001, 400_002, 2 * LIMIT)]:
        allocator.give(block)
    assert allocator.pool.idle_sizes() == [400_002, 400_001]
    for block in [allocator.take(64) for _ in range(2 * IDLE_BLOCKS_LIMIT)]:
        allocator.give(block)
    assert allocator.pool.idle_sizes() == [64] * IDLE_BLOCKS_LIMIT


def test_impossible_requests_give_null_and_free_the_idle_blocks(allocator):
    allocator.give(allocator.take(1000))
    assert [allocator.take(size) for size in (2**60, 2**63, 2**64 - 1)] == [None] * 3
    assert allocator.pool.idle_sizes() == []
    assert allocator.call("looptc_take_zeroed", 2**32, 2**32) is None


def test_zeroed_blocks_are_cleared_when_reused(allocator):
    block = allocator.take(800)
    ctypes.memset(block, 7, 800)
    allocator.give(block)
    assert allocator.call("looptc_take_zeroed", 100, 8) == block
    assert ctypes.string_at(block, 800) == bytes(800)


def test_a_result_returns_to_the_pool_only_when_its_last_view_is_freed():
    compiled = build([], [(123_457,)])
    result = compiled()
    address, view = result.ctypes.data, result[5:]
    assert address % 64 == 0
    assert (get_handler_name(result), get_handler_name()) == ("looptc", "default_allocator")
    del result
    other = compiled()
    assert other.ctypes.data != address
    del view
    assert memory_pool().idle_sizes()[0] >= other.nbytes
    assert compiled().ctypes.data == address


def test_a_pooled_result_is_an_ordinary_array():
    result = build([], [(10_000,)])()
    result[:] = np.arange(10_000)
    assert np.array_equal(pickle.loads(pickle.dumps(result)), result)
    result.resize(50_000, refcheck=False)
    assert np.array_equal(result, np.pad(np.arange(10_000), (0, 40_000)))
    result.resize(3, refcheck=False)
    assert result.tolist() == [0, 1, 2]
