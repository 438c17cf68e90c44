"""The reference has every public name with its real parameters, and each name has a docstring."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import looptc as lt
import looptc.testing
from looptc.api.compiled import Compiled
from looptc.api.function import JitFunction
from looptc.api.program import Program, Schedule
from looptc.frontend.compute.tensors import Tensor
from looptc.fusion.decisions import Decision
from looptc.runtime.gpu.array import DeviceArray
from looptc.symbolic.known import ShapeFacts

CLASSES = [JitFunction, Program, Schedule, Compiled, Decision, ShapeFacts, Tensor, DeviceArray]
FIELDS = {
    f"{owner.__name__}.{name}"
    for owner in CLASSES
    for name in getattr(owner, "__dataclass_fields__", ())
    if not name.startswith("_")
}
PUBLIC = {
    **{f"lt.{name}": getattr(lt, name) for name in lt.__all__},
    **{f"looptc.testing.{name}": getattr(looptc.testing, name) for name in looptc.testing.__all__},
    **{
        f"{owner.__name__}.{name}": member
        for owner in CLASSES
        for name, member in inspect.getmembers(owner)
        if not name.startswith("_") and (callable(member) or isinstance(member, property | cached_property))
    },
}


def as_written(name, value):
    if not inspect.isfunction(value):
        return name
    parameters = inspect.signature(value).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def test_the_reference_has_exactly_the_public_names_and_their_parameters():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    owners = "|".join(["lt", "looptc.testing", *(owner.__name__ for owner in CLASSES)])
    listed = set(re.findall(rf"`((?:{owners})\.\w[^`]*)`", page))
    assert listed == {as_written(*item) for item in PUBLIC.items()} | FIELDS


def test_everything_public_has_a_docstring():
    values = PUBLIC | {owner.__name__: owner for owner in CLASSES}
    assert [name for name, value in values.items() if not value.__doc__] == []
