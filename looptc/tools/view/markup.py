"""Builds HTML and SVG. A plain string is always escaped, so a user's name can only ever be text."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from typing import TypeAlias

from looptc.errors import Location


class Markup(str):
    """Text that is HTML already."""

    __slots__ = ()


Content: TypeAlias = "str | Iterable[Content] | None"


def joined(content: Content) -> Markup:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else Markup(html.escape(content))
    return Markup("".join(map(joined, content or ())))


def tag(selector: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """`tag("div.row.wide", ...)` is a `div` with the classes `lt-row` and `lt-wide`."""
    name, *classes = selector.split(".")
    listed = f' class="{" ".join(f"lt-{own}" for own in classes if own)}"' if any(classes) else ""
    for key, value in attributes.items():
        if value is not None:
            text = html.escape(value) if isinstance(value, str) else f"{round(value, 1):g}"
            listed += f' {key.replace("_", "-")}="{text}"'
    return Markup(f"<{name}{listed}>" + ("" if name == "input" else f"{joined(content)}</{name}>"))


def svg(width: float, height: float, description: str, *content: Content) -> Markup:
    box = f"0 0 {width:.0f} {height:.0f}"
    return tag("svg", content, viewBox=box, width=width, height=height, role="img", aria_label=description)


def card(title: str, kind: str, facts: Iterable[str], *body: Content) -> Markup:
    """One output, complete with its styles."""
    head = tag(
        "div.head", tag("span.title", title), tag("span.kind", kind), tag("span.faint", " · ".join(facts))
    )
    inside = joined([tag("style", _style()), head, body])
    # Notebooks typeset what lies between two dollar signs, unless they see these classes.
    return Markup(f'<div class="looptc tex2jax_ignore mathjax_ignore">{inside}</div>')


def document(title: str, body: Markup) -> str:
    style = Markup(
        ":root { color-scheme: light dark } body { max-width: 1100px; margin: 16px auto; padding: 0 16px }"
    )
    metadata = Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">')
    head = tag("head", metadata, tag("title", title), tag("style", style))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', body), lang='en')}\n"


def tabs(panels: dict[str, Content], selected: str) -> Markup:
    """Radio buttons need no script, and a form keeps them apart from those of any other output."""
    parts = []
    for name, panel in panels.items():
        button = tag("input", type="radio", name="tab", checked="" if name == selected else None)
        parts += [tag("label.tab", button, name), tag("div.panel", panel)]
    return tag("form.tabs", parts, method="dialog")


def chooser(selector: str, count: int, *content: Content) -> Markup:
    """Holds options numbered below `count`. What is `part_of` the chosen one is lit, if it is an option.

    What has the class `only` is hidden unless it is a part. It must stand inside the form of some `tabs`.
    """
    rules = (
        f'.looptc .lt-chooser:has([value="{k}"]:checked)'
        f"{{label.lt-of{k}{{--lit:1}}.lt-only.lt-of{k}{{display:block}}}}"
        for k in range(count)
    )
    return tag(f"{selector}.chooser", tag("style", Markup("".join(rules))), content)


def option(selector: str, group: str, number: int, *content: Content, is_chosen: bool = False) -> Markup:
    state: dict[str, str | int | None] = {"value": number, "checked": "" if is_chosen else None}
    # JupyterLab would take the arrow keys for moving between cells.
    button = tag("input", type="radio", name=group, **state, data_lm_suppress_shortcuts="")
    return tag(f"label.option.{selector}", button, content)


def part_of(numbers: Iterable[int]) -> str:
    return "".join(f".of{number}" for number in sorted(numbers))


def fold(summary: Content, *body: Content, is_open: bool = False) -> Markup:
    return tag("details.fold", tag("summary", summary), body, open="" if is_open else None)


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]], numeric: Sequence[str] = ()) -> Markup:
    def row(cell: str, values: Sequence[Content]) -> Markup:
        pairs = zip(headings, values, strict=True)
        return tag("tr", (tag(cell + ".number" * (heading in numeric), value) for heading, value in pairs))

    return tag("table", row("th", headings), (row("td", values) for values in rows))


def prose(text: str) -> Markup:
    """Sets what is between backticks as code."""
    return joined(tag("span.mono", part) if k % 2 else part for k, part in enumerate(text.split("`")))


def note(text: str) -> Markup:
    return tag("div.note", prose(text))


def left_out(count: int, what: str, advice: str = "") -> Markup | None:
    return note(f"Left out: {counted(count, f'more {what}')}. {advice}".strip()) if count > 0 else None


def counted(count: int, what: str) -> str:
    return f"{count:,} {what}{'s' * (count != 1)}"


def aligned(rows: Sequence[Sequence[str]], least: int = 0, gap: str = " ") -> list[str]:
    """A table for a terminal, with each column set to the right."""
    widths = [max(least, *map(len, column)) for column in zip(*rows, strict=True)]
    return [gap.join(map(str.rjust, row, widths)).rstrip() for row in rows]


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def source_line(where: Location | None) -> Markup | None:
    if where is None:
        return None
    number, text = tag("span.line", str(where.line)), shortened(where.text, 160)
    return tag("span.source", number, text, title=f"{where.cell or where.file}:{where.line}\n{text}")


@cache
def _style() -> Markup:
    lines = (
        resources.files("looptc.tools.view").joinpath("style.css").read_text(encoding="utf-8").splitlines()
    )
    return Markup("".join(line.strip() for line in lines if not line.lstrip().startswith("/*")))
