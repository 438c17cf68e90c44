"""Lists, deques, dicts, sets and heaps that compiled loops make and change."""

import bisect
import heapq
import random
import resource
from collections import Counter, defaultdict, deque, namedtuple

import numpy as np
import pytest

import looptc as lt
from tests.frontend.harness import from_source
from tests.python.harness import (
    HALVES,
    WHOLE,
    calling,
    compiles_for,
    native,
    needs_python_for,
    same_as_python,
)

Point = namedtuple("Point", "x y")


@native(HALVES, -abs(HALVES))
def test_a_list_grows_and_is_returned(x):
    found = []
    for i in range(len(x)):
        if x[i] > 3:
            found.append(Point(i, x[i]))
    return found, len(found)


@native(HALVES)
def test_items_keep_their_own_types(x):
    found, total = [0], 0
    for value in x:
        total = total + value if value > 0 else 1
        found.append(total)
    return found


@native(HALVES.reshape(-1, 3))
def test_a_list_of_arrays_is_joined(rows):
    kept = []
    for row in rows:
        if row[0] > 0:
            kept.append(row * 2)
    return np.stack(kept), np.concatenate(kept), np.array(kept)[::-1], kept[-1]


@native(WHOLE)
def test_a_stack_matches_brackets(x):
    stack, spans = [], np.zeros(len(x), np.int64)
    for i, value in enumerate(x):
        while stack and x[stack[-1]] < value:
            spans[stack.pop()] = i
        stack.append(i)
    return spans, stack


@native(50, 0)
def test_a_table_of_lists(n):
    table = [[1] * (n + 1) for _ in range(n + 1)]
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            table[i][j] = (table[i - 1][j] + table[i][j - 1]) % 1009
    return table[n][n]


@native((np.array([1, 2, 0, 4, 3, 5] * 9), 0))
def test_a_list_grows_under_a_loop_over_it(following, start):
    seen = [start]
    for node in seen:
        if following[node] not in seen:
            seen.append(int(following[node]))
    return seen


@native(abs(WHOLE))
def test_the_first_trip_over_a_growing_list_is_peeled(x):
    seen, total = [0], 0
    for node in seen:
        total = total + x[node : node + 2]
        if node < 100:
            seen.append(node + 7)
    return total


@native(WHOLE)
def test_lists_take_turns(x):
    level, sizes = [0], []
    while level:
        following = []
        for node in level:
            if 2 * node + 2 < len(x) and x[node] > -8:
                following += [2 * node + 1, 2 * node + 2]
        sizes.append(len(level))
        level = following
    return sizes


@native(HALVES)
def test_sorting_is_stable(x):
    pairs = [(abs(value), i) for i, value in enumerate(x)]
    pairs.sort(key=lambda pair: pair[0], reverse=True)
    return pairs[:40], sorted(pairs)[-5:]


@native((HALVES, 7))
def test_a_window_s_maximum(x, width):
    window, out = deque(), np.empty(len(x))
    for i in range(len(x)):
        while window and x[window[-1]] <= x[i]:
            window.pop()
        window.append(i)
        if window[0] <= i - width:
            window.popleft()
        out[i] = x[window[0]]
    return out, window


@native(HALVES)
def test_a_deque_with_a_limit(x):
    last, means = deque(maxlen=4), []
    for value in x:
        last.append(value)
        means.append(sum(last))
    return means, last


@native(WHOLE, HALVES)
def test_counting_keeps_the_order_of_keys(x):
    plain, counter, default = {}, Counter(), defaultdict(int)
    for i, value in enumerate(x):
        plain[value] = plain.get(value, 0) + 1
        counter[i % 7, value] += 1
        default[i % 5] += i
    return plain, dict(counter), default, max(plain, key=plain.get)


@native(WHOLE)
def test_equal_numbers_are_one_key(x):
    seen = {}
    for value in x:
        seen[int(value)] = 1
    return 2.0 in seen, 2.5 in seen, np.float32(3) in seen, True in seen


@native(WHOLE)
def test_a_set(x):
    odd = set()
    for value in x:
        if value in odd:
            odd.remove(value)
        else:
            odd.add(value)
    return len(odd), sorted(odd), min(odd)


@native(HALVES)
def test_a_heap_has_python_s_layout(x):
    heap, popped = [], []
    for i, value in enumerate(x):
        heapq.heappush(heap, (value, i))
        if i % 3 == 2:
            popped.append(heapq.heappop(heap))
    return heap, popped


@native([i / 4 for i in range(3000)], [*range(200)])
def test_a_long_list_is_an_argument(items):
    total = 0
    for i in range(1, len(items)):
        total += abs(items[i] - items[i - 1])
    return total


@compiles_for((WHOLE, 3), (WHOLE, 77))
def test_a_missing_key_is_named(x, key):
    places = {}
    for i, value in enumerate(x):
        places[value] = i
    return places[key]


@compiles_for(HALVES * np.nan)
def test_nan_is_a_new_key_each_time(x):
    counts = {}
    for value in x:
        counts[value] = counts.get(value, 0) + 1
    return len(counts)


@compiles_for(-abs(WHOLE))
def test_an_array_of_an_empty_list_is_of_floats(x):
    return np.array([value for value in x if value > 0])


@native(WHOLE)
def test_two_names_share_a_list(x):
    first = second = []
    for value in x:
        first.append(value)
        second.append(len(first))
    return first[-4:], len(second)


@needs_python_for(np.resize(WHOLE, 3000))
def test_only_python_knows_the_order_of_a_set(x):
    seen = set()
    for value in x:
        seen.add(value)
    return list(seen)


@needs_python_for(np.resize(HALVES, 3000))
def test_an_item_that_is_written_to_later(x):
    state, history = np.zeros(2), []
    for value in x:
        state += value
        history.append(state)
    return history[0]


_STEPS = {
    "[]": [
        *("c.append(v)", "c.append(v)", "c.insert(v, i)", "out += c.pop()", "out += c.pop(v)", "del c[0]"),
        *("c[v] = i", "out += c[v]", "c.extend([v, i])", "out += c.count(v)", "c.remove(v)", "c.reverse()"),
        *("c.sort()", "c = c[1:]", "out += v in c", "c.clear()", "c = c[-3:] + [v]", "out += max(c)"),
        *("heapq.heappush(c, v)", "out += heapq.heappop(c)", "heapq.heapify(c)", "bisect.insort(c, v)"),
        *("out += heapq.heappushpop(c, v)", "out += heapq.heapreplace(c, v)", "out += bisect.bisect(c, v)"),
    ],
    "deque()": [
        *("c.append(v)", "c.appendleft(i)", "out += c.pop()", "out += c.popleft()", "out += c[v]"),
        *("c[-1] = v", "c.extend([v, i])", "out += v in c", "c.clear()", "out += sum(c)"),
    ],
    "{}": [
        *("c[v] = i", "c[i] = v", "out += c.get(v, 5)", "out += c.pop(v, 1)", "out += c.setdefault(v, i)"),
        *("del c[v]", "c[v] += 1", "out += v in c", "out += sum(c.values())", "c.clear()"),
        *("for key, item in c.items(): out = (out * 3 + key - item) % 1009", "c.update({v: 1, i: 2})"),
    ],
    "set()": ["c.add(v)", "c.add(i)", "c.discard(v)", "c.remove(v)", "out += v in c", "c.update([v, -v])"],
}


@pytest.mark.parametrize("seed", range(16))
def test_random_steps_agree_with_python(seed):
    choose = random.Random(seed)
    start = [*_STEPS][seed % 4]
    steps = _STEPS[start]
    guard = choose.choice(["", " and len(c) > 10", " and len(c) > 10"])
    lines = [f"c, out = {start}, 0", "for i in range(len(x)):", "    v = int(x[i])", f"    {steps[0]}"]
    for step in choose.sample(steps, 4):
        lines += f"    if (i + v) % 5 == {choose.randrange(5)}{guard}:", f"        {step}"
    lines.append(f"return out, len(c), {'sorted(c)' if start == 'set()' else 'c'}")
    function = from_source("x", "\n".join(lines), heapq=heapq, bisect=bisect, deque=deque)
    same_as_python(calling(function, [WHOLE, WHOLE[::-1].copy(), WHOLE // 3]), lt.kernel)


def test_memory_is_freed_after_an_error():
    @lt.kernel
    def fail_late(n):
        items = []
        for i in range(n):
            items.append(i)
        return items[n]

    def peak_after(calls):
        for _ in range(calls):
            with pytest.raises(IndexError, match="list index out of range"):
                fail_late(2_000_000)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    before = peak_after(2)
    # Each call holds 16 MB, and the peak is counted in KiB or in bytes.
    assert peak_after(60) < 1.5 * before


def test_a_gpu_refuses_growth_by_name():
    def positive(x):
        found = []
        for value in x:
            if value > 0:
                found.append(value)
        return len(found)

    with pytest.raises(lt.TraceError, match="a container that grows cannot be compiled for a GPU"):
        lt.kernel(positive, target="cuda-sim")(HALVES)


@native((abs(WHOLE).reshape(-1, 2), 10), (abs(WHOLE[:0]).reshape(-1, 2), 30))
def test_lists_of_neighbours(edges, n):
    neighbours = [[] for _ in range(n)]
    for a, b in edges:
        if a < b and b not in neighbours[a]:
            neighbours[a].append(b)
    depths, waiting = [0] + [-1] * (n - 1), deque([0])
    while waiting:
        own = neighbours[node := waiting.popleft()]
        own.sort(reverse=True)
        for other in own:
            if depths[other] < 0:
                depths[other] = depths[node] + 1
                waiting.append(int(other))
    return depths, neighbours


@native((WHOLE, HALVES))
def test_groups(keys, values):
    groups, firsts = defaultdict(list), {}
    for key, value in zip(keys, values, strict=True):
        groups[key % 4].append(value)
        if key not in firsts:
            firsts[key] = [value]
        elif len(firsts[key]) < 6:
            firsts[key].append(groups[key % 4].pop() + 1)
    return {key: sum(own) for key, own in groups.items()}, firsts


@native(30)
def test_rows_are_built_and_then_appended(n):
    rows = [[1]]
    for i in range(1, n):
        row = [1]
        for j in range(1, i):
            row.append(rows[-1][j - 1] + rows[-1][j])
        row.append(1)
        rows.append(row)
    return rows


@native(HALVES)
def test_arrays_of_different_lengths(x):
    runs, start = [], 0
    for i in range(len(x)):
        if x[i] > 4:
            runs.append(x[start:i] * 2)
            start = i
    return np.concatenate(runs), [run.sum() for run in runs], runs


@needs_python_for(np.resize(WHOLE, 3000))
def test_one_list_that_is_several_items(x):
    rows, row = [], []
    for value in x:
        rows.append(row)
        rows[-1].append(value)
    return len(rows[0])


@compiles_for(WHOLE)
def test_a_list_that_is_a_value_is_replaced(x):
    groups = {}
    for i, value in enumerate(x):
        if i % 3 or value not in groups:
            groups[value] = []
        groups[value].append(i)
    return groups


@native(WHOLE)
def test_sets_combine(x):
    first, second = set(x[:70] // 2), set(x[70:140] + 6)
    return sorted(first & second), len(first | second), sorted(first - second), first.issubset(second)


@native(WHOLE)
def test_the_most_common(x):
    counts = Counter(x)
    others = counts.copy()
    others[x[0]] += 100
    return counts.most_common(3), others.most_common()[0]


_append_without_source = eval("lambda items, item: items.append(item)")


@needs_python_for(np.resize(WHOLE, 3000))
def test_code_without_source_changes_a_list(x):
    found = []
    for value in x:
        if value > 0:
            _append_without_source(found, 1)
    return len(found)
