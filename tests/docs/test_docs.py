"""The manual stays true to the code."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.docs.reference import DOCS, PAGES, commands

ROOT = DOCS.parent
MANUAL = {path: path.read_text() for path in [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]}


@pytest.mark.parametrize("name", PAGES)
def test_a_reference_page_is_current(name):
    assert (DOCS / name).read_text() == PAGES[name](), "run: python -m tests.docs.reference"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    links = {
        (path.parent / target).resolve()
        for path, text in MANUAL.items()
        for target in re.findall(r"\]\(([^):#]+)[#)]", text)
    }
    assert [link for link in links if not link.exists()] == []
    readme = MANUAL[ROOT / "README.md"]
    assert [path.name for path in DOCS.glob("*.md") if f"docs/{path.name}" not in readme] == []


def test_commands_in_the_manual_exist_with_their_options():
    known = {
        words: {name for p in command.params for name in p.opts + p.secondary_opts}
        for words, command in commands()
    }
    lines = re.findall(r"^[ $]*gpuledger ([a-z][^|>#\\\n]*)$", _code_blocks(), re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        words = shlex.split(line)
        options = known.get(tuple(words[:2])) or known[tuple(words[:1])]
        assert {w.partition("=")[0] for w in words if w.startswith("--")} <= options, line


def test_every_guarantee_names_tests_that_exist():
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", MANUAL[DOCS / "guarantees.md"])
    assert len(named) > 15
    assert [name for name in named if f"def {name}(" not in source] == []


def test_help_imports_neither_pandas_nor_duckdb():
    run = [sys.executable, "-X", "importtime", "-m", "gpuledger", "--help"]
    imported = re.findall(
        r"\| +(\w+)$", subprocess.run(run, capture_output=True, text=True).stderr, re.M
    )
    assert "typer" in imported
    assert {"pandas", "duckdb", "pyarrow", "sqlalchemy"}.isdisjoint(imported)


def _code_blocks():
    return "\n".join(
        block for text in MANUAL.values() for block in re.findall(r"```.*?```", text, re.DOTALL)
    )
