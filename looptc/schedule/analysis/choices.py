"""A preference's default, with the values that `tune` measures."""

from __future__ import annotations

from dataclasses import field, fields
from typing import Any, TypeVar

T = TypeVar("T")


def among(*values: T, default: T) -> T:
    return field(default=default, metadata={"choices": values})


def choices_of(preferences: Any) -> dict[str, tuple[object, ...]]:
    return {one.name: one.metadata["choices"] for one in fields(preferences)}
