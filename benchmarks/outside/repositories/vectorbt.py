"""Portfolio simulation, signals and rolling statistics: state machines over prices with gaps."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import LONGER, walk, with_gaps

DAYS, ASSETS = 50 * LONGER, 5
SHAPE = (DAYS, ASSETS)


def signals(rng):
    return rng.random(SHAPE) < 0.25


def rolling(rng):
    return with_gaps(rng, walk(rng, *SHAPE)), 7, 3


def groups(rng):
    """Their lengths, their cash, and the order of the calls within each."""
    return np.array([2, 3]), rng.uniform(500, 900, 2), np.tile([1, 0, 2, 0, 1], (DAYS, 1))


def trade(rng):
    from vectorbt.portfolio.enums import ExecuteOrderState

    state = ExecuteOrderState(rng.uniform(50, 99), rng.normal(), 0.0, rng.uniform(20, 50))
    return state, rng.uniform(1, 20), rng.uniform(5, 15), 2, 0.01, 0.5, 0.001


def order(rng):
    from vectorbt.portfolio.enums import ProcessOrderState
    from vectorbt.portfolio.nb import order_nb

    state = ProcessOrderState(rng.uniform(50, 99), rng.normal(), 0.0, 40.0, 10.0, 90.0, 0, 0)
    return state, order_nb(5 * rng.normal(), rng.uniform(5, 15), fees=0.01)


def signal_sizing(rng):
    return rng.normal(), *(rng.random(4) < 0.5), rng.random(), 0, rng.integers(4), 10.0


def values_in_order(rng):
    lengths, _, sequence = groups(rng)
    return walk(rng, *SHAPE), with_gaps(rng, walk(rng, *SHAPE)), lengths, sequence


def stops_on_bars(rng):
    close = walk(rng, *SHAPE)
    bars = close * 0.999, close * 1.01, close * 0.99, close
    stops = np.full(SHAPE, 0.03), signals(rng), np.full(SHAPE, 0.04), signals(rng)
    return (
        signals(rng),
        *bars,
        np.zeros(SHAPE),
        np.zeros(SHAPE, int),
        *stops,
        True,
        1,
        True,
        False,
        True,
        True,
    )


def thresholds():
    return np.full(SHAPE, 0.03), np.full(SHAPE, 0.02)


def ranges(rng):
    starts = rng.integers(DAYS - 9, size=12)
    columns = np.arange(12), np.array([5, 0, 7])
    return starts, starts + rng.integers(1, 9, 12), rng.integers(2, size=12), columns, np.full(3, DAYS)


REPOSITORY = Repository(
    "https://github.com/polakowo/vectorbt",
    "f9897528f675114e6b34790178dbb2ca137acb51",
    {
        "vectorbt.portfolio.nb": {
            "buy_nb": trade,
            "sell_nb": trade,
            "execute_order_nb": order,
            "signals_to_size_nb": signal_sizing,
            "simulate_from_orders_nb": lambda rng: (
                SHAPE,
                *groups(rng),
                rng.normal(size=SHAPE),
                walk(rng, *SHAPE),
            ),
            "cash_in_sim_order_nb": lambda rng: (rng.normal(size=SHAPE), *groups(rng)),
            "value_in_sim_order_nb": values_in_order,
        },
        "vectorbt.generic.nb": {
            "rolling_min_nb": rolling,
            "rolling_mean_nb": rolling,
            "rolling_std_nb": rolling,
            "ewm_mean_nb": rolling,
            "ewm_std_nb": rolling,
            "crossed_above_nb": lambda rng: (with_gaps(rng, rng.random(SHAPE)), rng.random(SHAPE), 1),
            "range_coverage_nb": ranges,
            "get_drawdowns_nb": lambda rng: (walk(rng, *SHAPE),),
        },
        "vectorbt.signals.nb": {
            "clean_enex_nb": lambda rng: (signals(rng), signals(rng), True),
            "generate_stop_ex_nb": lambda rng: (
                *(signals(rng), walk(rng, *SHAPE), np.full(SHAPE, -0.02), signals(rng)),
                *(1, True, False, True, True),
            ),
            "generate_ohlc_stop_ex_nb": stops_on_bars,
            "nth_index_nb": lambda rng: (signals(rng), -3),
        },
        "vectorbt.labels.nb": {
            "local_extrema_apply_nb": lambda rng: (walk(rng, *SHAPE), *thresholds()),
            "trend_labels_apply_nb": lambda rng: (walk(rng, *SHAPE), *thresholds(), 2),
            "breakout_labels_nb": lambda rng: (walk(rng, *SHAPE), 5, *thresholds()),
        },
    },
    unneeded=(
        "mypy_extensions",
        "pandas",
        "plotly",
        "vectorbt.base.array_wrapper",
        "vectorbt.base.index_fns",
        "vectorbt.utils.checks",
        "vectorbt.utils.config",
    ),
)
