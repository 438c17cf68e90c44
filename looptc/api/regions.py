"""Runs a function that cannot be compiled whole: in Python, with compiled regions in its statements' place.

Each region starts as long as the syntax allows. When it is first reached it is traced on the real values,
and is cut short before a statement that is refused. The function is then rebuilt without those given up.
"""

from __future__ import annotations

import ast
import builtins
import sysconfig
import textwrap
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakSet

from looptc.api.handles import record_of
from looptc.api.variants import Refused, Variants
from looptc.errors import EffectError, Error, LimitError, Location, PerformanceWarning, is_traced
from looptc.frontend.origin import Decorated
from looptc.frontend.python import splitting
from looptc.frontend.python.capture import Boxed
from looptc.frontend.python.frames import JUMP, UNBOUND, bound_key, result_key
from looptc.frontend.python.objects import is_decorated
from looptc.frontend.python.purity import package_of
from looptc.frontend.python.splitting import COUNT, LOOPS, RESULT, RETURNS, Code, FunctionOutline, Region
from looptc.frontend.python.state import Sightings
from looptc.frontend.tracing import Calls
from looptc.graph.savings import saved_nanoseconds
from looptc.runtime import float_errors
from looptc.runtime.plan import Restart
from looptc.runtime.signature import Trace
from looptc.support.lock import COMPILER_LOCK
from looptc.support.pytrees import flatten
from looptc.support.weak import METHODS

TOO_SMALL = "it is too little work to repay a call of compiled code"
# About twice what it costs to enter a region and to take its outputs.
_WORTHWHILE_NANOSECONDS = 6_000
# A region in a loop may be small at first, as a triangle's row is. It is looked at again at these visits.
_SECOND_LOOKS = (8, 64, 512)
# A region that has served some calls is given up after it has failed this many others.
_MOST_FAILURES = 3
_MOST_VARIANTS = 8
_ALLOWED_SECONDS = 2
# A helper in which nothing has been compiled after this many calls is called as it is.
_HELPER_TRIAL = 16
_CONTAINERS = (tuple, list, dict, deque, complex)
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})


# The decorated functions that have had a call which could not be compiled whole.
SPLIT: WeakSet[Callable[..., Any]] = WeakSet()


def _as_it_is(callee: Any) -> Any:
    return callee


class _TooSmall(Exception):
    pass


@dataclass
class Shared:
    """What all plans of one decorated function have in common: its options, its code, and its warnings."""

    decorated: Decorated
    owner: Any
    outlines: dict[Hashable, FunctionOutline | None] = field(default_factory=dict)
    regions: dict[Hashable, tuple[Region, Variants]] = field(default_factory=dict)
    warned: set[Location] = field(default_factory=set)
    started: float | None = None
    seconds_compiling: float = 0.0

    def may_compile(self) -> bool:
        """A large function has hundreds of regions. Past an allowance, they get half of the time."""
        self.started = self.started or time.monotonic()
        return 2 * self.seconds_compiling < 2 * _ALLOWED_SECONDS + time.monotonic() - self.started

    def outline(self, plain: FunctionType) -> FunctionOutline | None:
        key = _identity(plain)
        if key not in self.outlines:
            self.outlines[key] = FunctionOutline.of(plain)
        return self.outlines[key]

    def warn_of_restart(self, error: BaseException) -> None:
        code = getattr(self.decorated.function, "__code__", None)
        if code is not None:
            cause = "".join(traceback.format_exception_only(error)).strip()
            self.warn(
                Location(code.co_filename, code.co_firstlineno),
                f"a call is made again in Python after {cause}",
            )

    def warn(self, where: Location, cause: str) -> None:
        if where not in self.warned:
            self.warned.add(where)
            warnings.warn_explicit(cause, PerformanceWarning, where.file, where.line)


def _identity(plain: FunctionType) -> Hashable:
    """A function that is defined anew at each call keeps its code and its globals."""
    return plain.__code__, plain.__code__.co_filename, id(plain.__globals__)


class Plan:
    """How one function is split, for calls of one kind. `helpers` has the plans of all that it may call."""

    def __init__(
        self,
        outline: FunctionOutline,
        shared: Shared,
        helpers: dict[Hashable, Plan | None],
        is_in_try: bool = False,
    ) -> None:
        self.outline, self.shared, self.helpers, self.is_in_try = outline, shared, helpers, is_in_try
        self.lengths = [len(start.run) for start in outline.starts]
        self.sites = [RegionSite(self, number) for number in range(len(outline.starts))]
        self.callees: list[Callable[[Any], Any]] = [_Callee(self, k) for k in range(len(outline.calls))]
        self.has_changed = True
        self._code: CodeType | None = None
        self._latest: tuple[FunctionType, FunctionType] | None = None
        held = self.sites, self.lengths, self.callees, builtins, shared.owner, None
        self._cells = dict(zip(splitting.ADDED_NAMES, map(CellType, held), strict=True))

    def function(self, plain: FunctionType, is_entry: bool = False) -> Callable[..., Any]:
        if self.has_changed:
            with COMPILER_LOCK:
                self.has_changed, self._latest = False, None
                callees = [callee is not _as_it_is for callee in self.callees]
                knows_itself = is_entry and self.outline.calls_itself
                is_plain = not (any(self.lengths) or any(callees) or knows_itself)
                self._code = (
                    None if is_plain else self.outline.split_code(self.lengths, callees, knows_itself)
                )
        code, latest = self._code, self._latest
        if code is None:
            return plain
        if latest and latest[0] is plain:
            latest[1].__defaults__, latest[1].__kwdefaults__ = plain.__defaults__, plain.__kwdefaults__
            return latest[1]
        cells = dict(zip(plain.__code__.co_freevars, plain.__closure__ or (), strict=True)) | self._cells
        closure = tuple(cells[name] for name in code.co_freevars)
        split = FunctionType(code, plain.__globals__, plain.__name__, plain.__defaults__, closure)
        split.__kwdefaults__, split.__qualname__ = plain.__kwdefaults__, plain.__qualname__
        # A helper's closure may hold much that the user has let go of.
        if is_entry or not plain.__closure__:
            self._latest = plain, split
        self._cells[splitting.ITSELF].cell_contents = split if is_entry else None
        return split

    def reached(self) -> list[Plan]:
        """This plan, and those of the helpers that it still calls."""
        plans = [self]
        for plan in plans:
            called = (x for callee in plan.callees if isinstance(callee, _Callee) for x in callee.plans)
            plans += [x for x in dict.fromkeys(called) if x not in plans]
        return plans

    def shorten(self, number: int, length: int, reason: str | None = None) -> None:
        self.lengths[number], self.has_changed = min(length, self.lengths[number]), True
        self.sites[number].forget(reason)

    def inside(self, run: Sequence[Code]) -> Iterator[int]:
        """The starts at these statements and within them."""
        numbers = self.outline.numbers
        return (numbers[id(node)] for root in run for node in ast.walk(root) if id(node) in numbers)

    def blames(self, number: int, error: BaseException) -> tuple[int, Code] | None:
        """The statement of a region that the error came through, and its position."""
        run = self.outline.starts[number].run[: self.lengths[number]]
        return next(
            ((k, x) for line in self._lines(error) for k, x in enumerate(run) if _holds(x, line)), None
        )

    def _lines(self, error: BaseException) -> list[int]:
        frames = traceback.walk_tb(error.__traceback__)
        file = self.outline.code.co_filename
        return [line for frame, line in frames if is_traced(frame) and frame.f_code.co_filename == file]

    def refuse(self, number: int, error: BaseException) -> None:
        """Cuts a region short before the statement to blame, or in half if none is."""
        run = self.outline.starts[number].run[: self.lengths[number]]
        blamed, lines = self.blames(number, error), self._lines(error)
        position, statement = blamed or (len(run) // 2, run[len(run) // 2])
        reason = describe(error)
        is_certain = position == 0 or (blamed is not None and isinstance(error, EffectError | LimitError))
        for earlier, first in enumerate(run[: position + is_certain]):
            self.shorten(
                self.outline.numbers[id(first)], position - earlier, reason if first is statement else None
            )
        if not is_certain:
            return
        inner = [line for line in lines if _holds(statement, line)] or [statement.lineno]
        for node in ast.walk(statement):
            if isinstance(node, LOOPS) and _holds(node, inner[-1]) and isinstance(error, Error):
                where = Location(self.outline.code.co_filename, inner[-1])
                self.shared.warn(where, f"this line keeps a loop in Python: {reason}")
        if isinstance(error, LimitError) and not hasattr(statement, "body"):
            # Each of its expressions would take as long to refuse.
            for part in self.inside([statement]):
                self.shorten(part, 0, reason)


def _holds(node: Code, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def describe(error: BaseException) -> str:
    cause = textwrap.shorten(str(error).partition("\n")[0], 200)
    return cause if isinstance(error, Error) else f"{type(error).__name__}: {cause}"


class RegionSite:
    """Takes the function's locals, and gives what the region has done. None leaves it to Python."""

    def __init__(self, plan: Plan, number: int) -> None:
        self._plan, self._number = plan, number
        self._start = plan.outline.starts[number]
        self._code: tuple[Region, Variants, int] | None = None
        self._visits = self._next_look = self._failures = 0
        self.has_run = self.is_waiting = False
        self.reason: str | None = None

    @property
    def traces(self) -> list[Trace]:
        variants = self._code[1].alive if self._code and self.has_run else ()
        return [record_of(variant).executable.trace for variant in variants]

    def forget(self, reason: str | None) -> None:
        self._code, self.has_run, self._failures, self.reason = None, False, 0, reason or self.reason

    def __call__(self, values: Mapping[str, Any]) -> Any:
        self._visits += 1
        if self._visits < self._next_look or (
            float_errors.present_settings() is not float_errors.harmless[0] and float_errors.are_acted_on()
        ):
            return None
        while self._plan.lengths[self._number]:
            self.is_waiting = self._code is None and not self._plan.shared.may_compile()
            if self.is_waiting:
                break
            region, variants, count = self._code or self._prepare()
            if count != self._plan.lengths[self._number]:
                self._code = None
                continue
            held = [values.get(name, UNBOUND) for name in region.inputs]
            leaves = [Boxed(value) if isinstance(value, _CONTAINERS) else value for value in held]
            try:
                for entry in variants.positional:
                    if (result := entry(*leaves)) is not NotImplemented:
                        break
                else:
                    result = self._call_slowly(variants, leaves)
            except (Refused, Restart) as failure:
                error = failure.__cause__
                assert error is not None
                with COMPILER_LOCK:
                    # Another thread may have shortened the region meanwhile.
                    is_stale = count != self._plan.lengths[self._number]
                    tries_again = is_stale or self._give_up(error, is_refusal=isinstance(failure, Refused))
            else:
                self.has_run = True
                return _outputs(result, region, count) if region.outputs else [result]
            if not tries_again:
                break
        return None

    def _call_slowly(self, variants: Variants, leaves: list[Any]) -> Any:
        before = variants.seconds_compiling
        try:
            return variants.call(flatten(leaves, {})[1], leaves, set())
        finally:
            self._plan.shared.seconds_compiling += variants.seconds_compiling - before

    def _prepare(self) -> tuple[Region, Variants, int]:
        plan, shared = self._plan, self._plan.shared
        count, catch = max(plan.lengths[self._number], 1), plan.is_in_try or self._start.is_in_try
        key = self._start, count, catch
        if key not in shared.regions:
            region = plan.outline.region(self._start.run[:count])
            decorated = replace(shared.decorated, function=region.function)
            calls = Calls(Sightings(decorated.dynamic), has_fallback=True, is_region=True, catch=catch)
            shared.regions[key] = (
                region,
                Variants(decorated, region.function.__name__, calls, _vet, _MOST_VARIANTS),
            )
        self._code = (*shared.regions[key], count)
        return self._code

    def _give_up(self, error: BaseException, is_refusal: bool) -> bool:
        """Whether there is now a shorter region to try."""
        plan, number = self._plan, self._number
        if isinstance(error, _TooSmall):
            may_grow = self._start.is_in_loop and self._visits < _SECOND_LOOKS[-1]
            self._next_look = (
                next(visit for visit in _SECOND_LOOKS if visit > self._visits) if may_grow else 0
            )
            self.reason = TOO_SMALL
            for inner in plan.inside(self._start.run[: plan.lengths[number]]):
                if inner != number or not may_grow:
                    plan.shorten(inner, 0, TOO_SMALL)
            return False
        self._failures += 1
        if (self.has_run or not is_refusal) and self._failures <= _MOST_FAILURES:
            return False
        plan.refuse(number, error)
        return True


def _vet(trace: Trace) -> None:
    if saved_nanoseconds(trace.graph) < _WORTHWHILE_NANOSECONDS:
        raise _TooSmall


def _outputs(result: dict[str, Any], region: Region, count: int) -> dict[str, Any]:
    jump = result[JUMP]
    outputs = {name: result[name] for name in region.outputs[jump] if result[bound_key(name)]}
    outputs[JUMP], outputs[COUNT] = jump, count
    if jump >= RETURNS:
        outputs[RESULT] = result[result_key(jump)]
    return outputs


class _Callee:
    """Takes what Python is about to call, and gives a helper of the user's with its regions compiled."""

    def __init__(self, plan: Plan, number: int) -> None:
        self._plan, self._number, self._calls = plan, number, 0
        self.plans: dict[Plan, None] = {}
        self._decorated: Any = None

    def __call__(self, callee: Any) -> Any:
        plain: Any = callee
        instance = None
        if issubclass(type(callee), METHODS):
            plain, instance = callee.__func__, callee.__self__
        # A decorated function's wrapper would halve the depth to which it can recurse.
        if is_decorated(plain) and plain is not self._decorated:
            if self._is_split_alike(record_of(plain)):
                self._decorated = plain
            elif not self._calls:
                self._calls = 1
                return callee  # This call may be its first.
        if is_unwrapped := plain is self._decorated and plain is not None:
            plain = plain.__wrapped__
        elif instance is None and type(member := vars(type(callee)).get("__call__")) is FunctionType:
            plain, instance = member, callee
        helper = self._plan_for(plain) if type(plain) is FunctionType else None
        self._calls += 1
        if helper is not None:
            self.plans[helper] = None
        is_idle = self._calls == _HELPER_TRIAL and not any(
            site.has_run for own in self.plans for plan in own.reached() for site in plan.sites
        )
        if (is_idle or not self.plans) and not is_unwrapped:
            self._plan.callees[self._number], self._plan.has_changed = _as_it_is, True
        if helper is None:
            return callee
        split = helper.function(plain)
        return split if instance is None else MethodType(split, instance)

    def _is_split_alike(self, other: Decorated) -> bool:
        own = self._plan.shared.decorated
        return (
            type(other.function) is FunctionType
            and other.function in SPLIT
            and replace(other, function=own.function) == own
        )

    def _plan_for(self, plain: FunctionType) -> Plan | None:
        plan, shared = self._plan, self._plan.shared
        is_in_try = plan.is_in_try or plan.outline.calls[self._number][1]
        key = _identity(plain), is_in_try
        if key not in plan.helpers:
            outline = shared.outline(plain) if _is_users(plain, shared.decorated.function) else None
            plan.helpers[key] = Plan(outline, shared, plan.helpers, is_in_try) if outline else None
        return plan.helpers[key]


def _is_users(helper: FunctionType, decorated: Any) -> bool:
    """An installed library is left as it is, unless the decorated function belongs to it."""
    package, file = package_of(helper.__globals__.get("__name__")), helper.__code__.co_filename
    is_installed = file.startswith((*_INSTALLED, "<frozen")) or "site-packages" in file
    is_own = package == package_of(getattr(decorated, "__module__", None))
    return package != "looptc" and (is_own or not is_installed)
