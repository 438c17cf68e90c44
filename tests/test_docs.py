"""The examples in the documentation run, and print what it says they print."""

import doctest
import importlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# A Python block, and the text block that directly follows it, if there is one.
EXAMPLE = re.compile(r"^```python\n(.*?)^```$(?:\s*^```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("looptc/**/*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in text_of(p)], ids=lambda page: page.name)
@pytest.mark.python
def test_a_pages_examples(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = text_of(page), {"__name__": "__main__"}
    examples = list(EXAMPLE.finditer(text))
    assert len(examples) == text.count("```python"), "a block is indented or not closed"
    for example in examples:
        code, output = example.groups()
        # The padding gives tracebacks, and looptc's own messages, the page's line numbers.
        line = text.count("\n", 0, example.start(1))
        exec(compile("\n" * line + code, str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        assert output is None or printed == output, f"{page.name}:{line}"


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_a_modules_docstring_examples(name):
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted
    assert not failed


def test_the_recipes_for_extending_the_compiler(tmp_path):
    text = text_of(ROOT / "docs" / "extending.md")
    shutil.copytree(ROOT / "looptc", tmp_path / "looptc")
    for name, body in re.findall(r"^```diff\n# (\S+)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        file, lines = tmp_path / name, body.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != mark) for mark in "+-")
        source = text_of(file) if old else ""
        assert source.count(old) == 1, name
        file.write_text(source.replace(old, new), encoding="utf-8")
    examples = re.findall(r"^```py\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert len(examples) > 1
    subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, check=True, timeout=300)


def test_the_files_that_the_docs_name_exist():
    named = {name for page in PAGES for name in re.findall(r"`(\w+/[\w/]*\.py)`", text_of(page))}
    assert named
    assert [name for name in named if not ((ROOT / name).exists() or (ROOT / "looptc" / name).exists())] == []


def test_the_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in text_of(PAGES[0])] == []


def test_links_lead_to_files():
    prose = {page: re.sub(r"```.*?```|`[^`]*`", "", text_of(page), flags=re.DOTALL) for page in PAGES}
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\(([^:#)]+)[#)]", prose[page])]
    assert links
    assert [link for link in links if not link.exists()] == []
