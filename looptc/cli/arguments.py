"""Reads a call's arguments from words such as `float32[n,768]`, `2.5` and `axis=1`. Nothing is evaluated."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from looptc.cli.failures import UsageError
from looptc.frontend.compute.tensors import tensor

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_TYPES = ("bool", *_INTEGERS, "float16", "float32", "float64", "complex64", "complex128")
_ADVICE = "Write an array as 'float32[n,768]', and anything else as a Python literal."


def parse_call(words: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    """The positional and keyword arguments, with an `lt.tensor` for each array."""
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for word in words:
        keyword = re.match(r"(\w+)=", word)
        try:
            value = _value(ast.parse(word[keyword.end() if keyword else 0 :].strip(), mode="eval").body)
        except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError) as error:
            cause = "it is not well formed" if isinstance(error, SyntaxError) else error
            raise UsageError(f"cannot read the argument {word!r}: {cause}\n  {_ADVICE}") from None
        if keyword is None:
            args.append(value)
        elif keyword[1] in kwargs:
            raise UsageError(f"the argument `{keyword[1]}` is given twice")
        else:
            kwargs[keyword[1]] = value
    return args, kwargs


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Subscript(ast.Name(name), dims):
            listed = dims.elts if isinstance(dims, ast.Tuple) else [dims]
            return tensor([_dimension(dim) for dim in listed], _dtype(name))
        case ast.Call(ast.Name(name), [number], []):
            return _dtype(name).type(_literal(number))
        case ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.List(items):
            return list(map(_value, items))
        case ast.Dict(keys, values):
            return dict(zip(map(_literal, keys), map(_value, values), strict=True))
    return _literal(node)


def _literal(node: ast.expr | None) -> Any:
    if node is None:
        raise ValueError("`**` is not a literal")
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"`{ast.unparse(node)}` is neither an array nor a literal") from None


def _dimension(node: ast.expr) -> int | str:
    match node:
        case ast.Name(name):
            return name
        case ast.Constant(extent) if type(extent) is int and extent <= np.iinfo(np.intp).max:
            return extent
    raise ValueError(f"`{ast.unparse(node)}` is not a dimension, which is a count or a name")


def _dtype(name: str) -> np.dtype[Any]:
    if name not in _TYPES:
        raise ValueError(f"`{name}` is not one of the types {', '.join(_TYPES)}")
    return np.dtype(name)
