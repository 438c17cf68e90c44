"""Solvers with flags and early returns, games and Markov chains."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import LONGER, WIDER, covariance, distributions, new, sparsity, stable


def cubic(x, target):
    return x**3 + x - target


def cubic_slope(x, target):
    return 3 * x**2 + 1


def cubic_curvature(x, target):
    return 6 * x


def hill(x, top):
    return -abs(x - top) - (x - top) ** 2


def bowl(x, centre):
    return -((x[0] - centre[0]) ** 2) - 3 * (x[1] - centre[1]) ** 2


def root_in_bracket(rng):
    return cubic, -3.0, 4.0, (rng.uniform(-9, 9),)


def linear_program(rng):
    inequalities = rng.normal(0.5, size=(5 * WIDER, 7 * WIDER)), rng.normal(2, size=5 * WIDER)
    return rng.normal(size=7 * WIDER), *inequalities, rng.normal(size=(2, 7 * WIDER)), rng.normal(size=2)


def tableau_and_basis(rng):
    rows, columns = 5 * WIDER, 7 * WIDER
    constraints = np.hstack([rng.random((rows, columns)), np.eye(rows), rng.random((rows, 1))])
    costs = np.r_[rng.normal(size=columns), np.zeros(rows + 1)]
    return np.vstack([constraints, costs]), np.arange(columns, columns + rows)


def complementarity_problem(rng):
    root = rng.normal(size=(6 * WIDER,) * 2)
    return root @ root.T, rng.normal(size=len(root))


def decision_problem(rng):
    actions, starts = np.tile(np.arange(3), 5), np.arange(0, 16, 3)
    return rng.random(15), distributions(rng, 15, 5), 0.9, actions, starts, np.zeros(5, int)


def game_and_workspace(rng):
    payoffs = rng.normal(size=(4, 5)), rng.normal(size=(5, 4))
    return payoffs, (np.zeros((5, 10)), np.zeros((4, 10))), (np.zeros(5, int), np.zeros(4, int))


def blank_payoffs(size):
    return np.zeros((size, size)), np.zeros((size, size))


def sparse_chain(rng):
    cumulative = distributions(rng, 8, 3).cumsum(axis=1).ravel()
    chain = cumulative, rng.integers(8, size=24), np.arange(0, 25, 3)
    return *chain, rng.integers(8, size=4), rng.random((4, 30 * LONGER - 1)), np.zeros((4, 30 * LONGER), int)


def dense_chain(rng):
    cumulative = distributions(rng, 8, 8).cumsum(axis=1)
    return (
        cumulative,
        rng.integers(8, size=4),
        rng.random((4, 30 * LONGER - 1)),
        np.zeros((4, 30 * LONGER), int),
    )


def state_space(rng):
    return new(
        "quantecon._lss:LinearStateSpace",
        stable(rng, 40),
        rng.normal(size=(40, 5)),
        rng.normal(size=(6, 40)),
        np.eye(6),
    )


def regulator(rng):
    return stable(rng, 30), rng.normal(size=(30, 4)), covariance(rng, 30), covariance(rng, 4)


def controller(rng, horizon=None):
    motion, control, state_cost, control_cost = regulator(rng)
    return new(
        "quantecon._lqcontrol:LQ",
        control_cost,
        state_cost,
        motion,
        control,
        beta=0.95,
        T=horizon,
        Rf=state_cost,
    )


REPOSITORY = Repository(
    "https://github.com/QuantEcon/QuantEcon.py",
    "13b436b8a43aa53313f6523509bd3f7a35d9dfd2",
    {
        "quantecon.optimize.linprog_simplex": {
            "linprog_simplex": linear_program,
            "solve_tableau": tableau_and_basis,
            "solve_phase_1": tableau_and_basis,
        },
        "quantecon.optimize.lcp_lemke": {"lcp_lemke": complementarity_problem},
        "quantecon.optimize.minmax": {"minmax": lambda rng: (rng.normal(size=(5 * WIDER, 7 * WIDER)),)},
        "quantecon.optimize.pivoting": {
            "_lex_min_ratio_test": lambda rng: (rng.integers(3, size=(6, 13)) / 1, 2, 6, np.zeros(6, int)),
        },
        "quantecon.optimize.nelder_mead": {
            "nelder_mead": lambda rng: (bowl, rng.random(2), np.tile([-5.0, 5], (2, 1)), (rng.random(2),)),
        },
        "quantecon.optimize.root_finding": {
            "brentq": root_in_bracket,
            "bisect": root_in_bracket,
            "newton": lambda rng: (cubic, 1.0, cubic_slope, (rng.uniform(-9, 9),)),
            "newton_halley": lambda rng: (cubic, 1.0, cubic_slope, cubic_curvature, (rng.uniform(-9, 9),)),
            "newton_secant": lambda rng: (cubic, 1.0, (rng.uniform(-9, 9),)),
        },
        "quantecon.optimize.scalar_maximization": {
            "brent_max": lambda rng: (hill, -2.0, 3.0, (rng.random(),))
        },
        "quantecon.markov._ddp_linprog_simplex": {"ddp_linprog_simplex": decision_problem},
        "quantecon.markov.gth_solve": {
            "_gth_solve_jit": lambda rng: (distributions(rng, 9 * WIDER, 9 * WIDER), np.zeros(9 * WIDER))
        },
        "quantecon.markov.core": {
            "_generate_sample_paths": dense_chain,
            "_generate_sample_paths_sparse": sparse_chain,
        },
        "quantecon.markov.utilities": {
            "_s_wise_max_argmax": lambda rng: (
                *sparsity(rng, 9 * LONGER, 5 * WIDER, 20 * LONGER * WIDER),
                rng.random(20 * LONGER * WIDER),
                np.zeros(9 * LONGER),
                np.zeros(9 * LONGER, int),
            ),
        },
        "quantecon.game_theory.lemke_howson": {
            "_initialize_tableaux": game_and_workspace,
            "_lemke_howson_capping": lambda rng: (*game_and_workspace(rng), 0, 1000, 4),
        },
        "quantecon.game_theory.normal_form_game": {
            "best_response_2p": lambda rng: (
                rng.random((6 * WIDER, 7 * WIDER)),
                distributions(rng, 7 * WIDER),
            ),
        },
        "quantecon.game_theory.repeated_game": {
            "_intersect": lambda rng: (np.zeros((4, 2)), 0, np.zeros(2), *rng.random((3, 2)), 1e-10),
        },
        "quantecon.game_theory.game_generators.bimatrix_generators": {
            "_populate_blotto_payoff_arrays": lambda rng: (
                blank_payoffs(9 * WIDER),
                rng.integers(3, size=(9 * WIDER, 4)),
                rng.random((4, 2)),
            ),
            "_populate_ranking_payoff_arrays": lambda rng: (
                blank_payoffs(9),
                rng.integers(5, size=(2, 9)),
                rng.random((2, 8)),
            ),
            "_populate_sgc_payoff_arrays": lambda rng: (blank_payoffs(15),),
            "_populate_tournament_payoff_array0": lambda rng: (
                np.zeros((7, 35)),
                3,
                *sparsity(rng, 7, 7, 24),
            ),
        },
        "quantecon._gridtools": {
            "simplex_grid": lambda rng: (4, 6 * WIDER),
            "_cartesian_nearest_indices": lambda rng: (
                rng.random((20 * LONGER, 2)),
                tuple(np.sort(rng.random((2, 6)))),
            ),
        },
        "quantecon._inequality": {
            "gini_coefficient": lambda rng: (rng.random(150 * WIDER),),
            "lorenz_curve": lambda rng: (rng.random(3000),),
        },
        "quantecon._kalman": {
            "Kalman.update": lambda rng: (
                new("quantecon._kalman:Kalman", state_space(rng)),
                rng.normal(size=6),
            ),
        },
        "quantecon._lqcontrol": {
            "LQ.update_values": lambda rng: (controller(rng, 20),),
            "LQ.compute_sequence": lambda rng: (controller(rng), rng.normal(size=30), 50),
        },
        "quantecon._matrix_eqn": {
            "solve_discrete_lyapunov": lambda rng: (stable(rng, 40), covariance(rng, 40)),
            "solve_discrete_riccati": regulator,
        },
        "quantecon._discrete_rv": {
            "DiscreteRV.draw": lambda rng: (
                new("quantecon._discrete_rv:DiscreteRV", distributions(rng, 50)),
                5000,
                rng,
            ),
        },
        "quantecon._filter": {"hamilton_filter": lambda rng: (rng.normal(size=3000).cumsum(), 8, 4)},
        "quantecon._lss": {
            "LinearStateSpace.simulate": lambda rng: (state_space(rng), 200),
            "LinearStateSpace.moment_sequence": lambda rng: (state_space(rng),),
            "LinearStateSpace.impulse_response": lambda rng: (state_space(rng), 8),
            "simulate_linear_model": lambda rng: (
                rng.random((4, 4)) / 3,
                rng.random(4),
                rng.random((4, 50 * LONGER - 1)),
                50 * LONGER,
            ),
        },
        "quantecon.quad": {
            "_qnwlege1": lambda rng: (9 * WIDER, -rng.random(), rng.random()),
            "_qnwnorm1": lambda rng: (11,),
            "_qnwbeta1": lambda rng: (9, rng.uniform(1, 3), rng.uniform(1, 3)),
            "_qnwgamma1": lambda rng: (7, rng.uniform(1, 3), 1.0, 1e-11),
        },
        "quantecon.util.numba": {"comb_jit": lambda rng: (np.int64(70), rng.integers(70))},
    },
    unneeded=("quantecon.util.notebooks",),
    initialised=("quantecon.util",),
)
