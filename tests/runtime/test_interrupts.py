"""Ctrl-C ends a compilation wherever it is, and leaves the compiler working."""

import os
import signal
import subprocess
import threading
from contextlib import nullcontext
from unittest import mock

import islpy as isl
import numpy as np
import pytest

import looptc as lt
from looptc.codegen.llvm import background, engine
from looptc.frontend.tracing import trace
from looptc.schedule.analysis import affine, survey
from looptc.symbolic import budgets
from tests.ir.hard_programs import tangled_arguments, tangled_time_loop
from tests.runtime.processes import run_script


def in_a_fresh_process(name):
    script = f"""
        import signal
        from tests.runtime.test_interrupts import {name}, still_compiles
        signal.signal(signal.SIGINT, signal.default_int_handler)
        {name}()
        still_compiles()
    """
    run_script(script)


def still_compiles():
    assert lt.jit(lambda x: np.tril(x).sum())(np.ones((4, 4))) == 10
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    assert not isl.DEFAULT_CONTEXT.aborted()


def inside_isl():
    schedule, was_aborted = isl.ScheduleConstraints.compute_schedule, []

    def interrupted(constraints):
        # No thread of this process can run during the call.
        sender = subprocess.Popen(["sh", "-c", f"sleep 0.3; kill -INT {os.getpid()}"])
        try:
            return schedule(constraints)
        except (isl.Error, KeyboardInterrupt):
            try:
                sender.wait()
            finally:
                was_aborted.append(isl.DEFAULT_CONTEXT.aborted())
            raise

    with (
        mock.patch.object(budgets, "deadline", nullcontext),
        mock.patch.object(affine, "_OPERATION_BUDGET", 10**12),
        mock.patch.object(survey, "_PASS_BUDGET", budgets._LIMIT * 100),
        mock.patch.object(isl.ScheduleConstraints, "compute_schedule", interrupted),
        pytest.raises(KeyboardInterrupt),
    ):
        lt.kernel(tangled_time_loop)(*tangled_arguments())
    assert was_aborted == [1]


def where_it_is_swallowed():
    def swallow(*args, **kwargs):
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return trace(*args, **kwargs)

    with mock.patch("looptc.pipeline.trace", swallow), pytest.raises(KeyboardInterrupt):
        lt.jit(lambda x: x + 1)(np.ones(3))


def inside_llvm():
    still_compiles()
    optimise, may_end = engine.optimise, threading.Event()

    def endless(*arguments):
        assert threading.current_thread() is not threading.main_thread()
        os.kill(os.getpid(), signal.SIGINT)
        may_end.wait()
        return optimise(*arguments)

    with (
        mock.patch.object(background, "_LONG_TEXT", 0),
        mock.patch.object(engine, "optimise", endless),
        pytest.raises(KeyboardInterrupt),
    ):
        lt.jit(np.cos)(np.ones(3))
    may_end.set()


@pytest.mark.parametrize("place", [inside_isl, where_it_is_swallowed, inside_llvm])
def test_ctrl_c(place):
    in_a_fresh_process(place.__name__)


def test_a_handler_of_the_users_own_lets_the_compilation_go_on(monkeypatch):
    def signalling(*args, **kwargs):
        signal.raise_signal(signal.SIGINT)
        return trace(*args, **kwargs)

    monkeypatch.setattr("looptc.pipeline.trace", signalling)

    seen = []
    previous = signal.signal(signal.SIGINT, lambda *_: seen.append(1))
    try:
        assert lt.jit(lambda x: np.tril(x).sum())(np.ones((4, 4))) == 10
    finally:
        signal.signal(signal.SIGINT, previous)
    assert seen == [1]
