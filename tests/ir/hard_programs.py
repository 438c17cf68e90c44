"""Short programs on which isl, left alone, works for minutes."""

import numpy as np


def tangled_time_loop(a, b, c, u, v):
    """Its dependences give isl's scheduler a tableau on which each operation is very slow."""
    n = a.shape[0]
    for _ in range(5):
        for i in range(2, n - 2):
            u[i] += a[i - 2, i - 1]
            for j in range(n - 6, 2, -1):
                b[i, j + 2] = a[i, j] + j
                a[i, j - 2] = a[i - 2, j] ^ (b[i, j] * a[i - 1, j] + 1)
            for j in range(2, n - 2):
                a[j, j - 1] = a[i + 2, j - 1] - (b[i, j] + c[i, j - 2])
                a[i, j] = max(a[i - 1, j], a[i, j]) * (a[i, j] + 3 * b[i + 1, j]) + 1
        for i in range(3, n - 2):
            for j in range(i + 1, n - 2):
                b[i, j - 1] = max(a[i + 1, j], b[i, j + 2], a[i - 1, j + 1] + a[i, j])
                mixed = (c[i, j] + 3 * a[i, j]) + 3 * max(c[i, j], b[i, j])
                a[i + 2, j] = max(mixed - a[i + 2, i], a[i - 1, j + 1] - mixed)
        for i in range(2, n - 5):
            for j in range(3, n - 2, 2):
                v[i] = (b[i, j - 1] - b[j + 2, i]) - (b[j, i] ^ a[i - 2, j])
            for j in range(n - 6, 1, -1):
                c[i, j] = (a[i + 1, j] + i) ^ (v[i] * b[i, j - 1] + 1)


def tangled_arguments(n=701):
    return *np.ones((3, n, n), int), *np.ones((2, n), int)


def _eliminate(table, row, column):
    table[row] *= 0.5
    for i in range(len(table)):
        factor = table[i, column]
        if i == row or factor == 0:
            continue
        for j in range(table.shape[1]):
            table[i, j] -= factor * table[row, j]


def _leaving_row(table, column):
    row, ties = -1, 0
    for i in range(len(table) - 1):
        if table[i, column] > 0.5:
            row, ties = i, ties + 1
    if ties < 2:
        return ties == 1, row
    for j in range(table.shape[1]):
        if j != column and table[row, j] > 0:
            return True, row
    return False, row


def _sweep(table, limit):
    trips = 0
    while trips < limit:
        trips += 1
        column = table[-1].argmax()
        if table[-1, column] <= 0:
            return True, trips
        found, row = _leaving_row(table, column)
        if not found:
            break
        _eliminate(table, row, column)
    return False, trips


def _stage(table, limit):
    done, trips = _sweep(table, limit)
    if not done and table[-1, -1] > 1:
        return False, trips
    for i in range(len(table) - 1):
        if table[i, -1] > 0:
            for j in range(table.shape[1]):
                if table[i, j] < -1 or table[i, j] > 1:
                    _eliminate(table, i, j)
                    trips += 1
                    break
    return True, trips


def solver(table, limit):
    """The control flow of a simplex method: helpers with flags, breaks and early returns."""
    done, first = _stage(table, limit)
    if not done:
        return done, first
    for i in range(len(table) - 1):
        table[-1] -= table[i] * table[-1, i]
    done, second = _stage(table, limit)
    if not done:
        return done, first + second
    done, third = _sweep(table, limit - first)
    return done, first + second + third
