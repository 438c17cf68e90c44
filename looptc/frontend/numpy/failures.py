"""Errors that depend on array data, and so are raised by the call."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.traced import call


def fail_where(is_bad: Any, error: type[Exception], cause: str, advice: str = "") -> None:
    """The call raises if any element is true. What is traced after this must be safe even then."""
    builder, failed = current().builder, as_array(call(np.any, is_bad))
    if failed.origin not in (Provenance.INDEX, Provenance.CAPTURED):
        builder.fail_if(failed.node, error, explain(cause, advice))
    elif failed:
        raise builder.fail(error, explain(cause, advice))
