"""Colours source text with Pygments, in the few classes that the style sheet knows."""

from __future__ import annotations

import re
from functools import cache
from itertools import groupby
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers.asm import GasLexer, LlvmLexer
from pygments.lexers.ptx import PtxLexer
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from looptc.tools.view.markup import Markup, joined, shortened, tag

# Past these, a listing would cost more to colour, send and store than anyone would gain by scrolling.
MOST_LINES = 600
LONGEST_LINE = 400

_LEXERS = {"python": PythonLexer, "llvm": LlvmLexer, "asm": GasLexer, "ptx": PtxLexer}
_CLASSES = (
    (Keyword.Type, "t"),
    (Keyword, "k"),
    (Operator.Word, "k"),
    (Name.Function, "f"),
    (Name.Builtin, "f"),
    (Name.Label, "s"),
    (Number, "n"),
    (String, "s"),
    (Comment, "c"),
)
_DTYPE = re.compile(r"bool|(u?int|float|complex)\d+")


def highlighted(code: str, language: str = "python") -> Markup:
    tokens = _lexer(language).get_tokens_unprocessed(code + "\n")
    classes = ((_class_of(kind, text, code, at), text[: len(code) - at]) for at, kind, text in tokens)
    runs = ((name, "".join(text for _, text in run)) for name, run in groupby(classes, lambda pair: pair[0]))
    return joined(tag(f"span.{name}", text) if name and text else text for name, text in runs)


def listing(text: str, language: str) -> Markup:
    """Every line, with colours for the first ones."""
    lines = [shortened(line, LONGEST_LINE) for line in text.splitlines()]
    rest = "".join(f"\n{line}" for line in lines[MOST_LINES:])
    return tag("pre.code", highlighted("\n".join(lines[:MOST_LINES]), language), rest)


def _class_of(kind: Any, text: str, code: str, at: int) -> str:
    if kind is Name and _DTYPE.fullmatch(text):
        return "t"
    return "f" if kind is Name and code.startswith("(", at + len(text)) else _token_class(kind)


@cache
def _token_class(kind: Any) -> str:
    return next((name for parent, name in _CLASSES if kind in parent), "")


@cache
def _lexer(language: str) -> Lexer:
    return _LEXERS[language]()
