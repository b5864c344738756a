"""Finds the SQL models and what each one reads."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent
LAYERS = ("staging", "intermediate", "marts")


class Model(NamedTuple):
    name: str
    select: str
    reads: tuple[str, ...]
    is_stored: bool
    """Its header says `-- Stored`: it is computed once into a table instead of being a view."""


@cache
def paths() -> dict[str, Path]:
    return {path.stem: path for layer in LAYERS for path in (FOLDER / layer).glob("*.sql")}


@cache
def model(name: str) -> Model:
    return _parse(name, paths()[name])


@cache
def check(name: str) -> Model:
    """The query that must return no rows if the model is sound."""
    return _parse(f"{name}_check", FOLDER / "checks" / f"{name}.sql")


def _parse(name: str, path: Path) -> Model:
    text = path.read_text(encoding="utf-8")
    named = re.findall(r"\b(?:from|join)\s+(\w+)", re.sub(r"--.*", "", text))
    reads = tuple(dict.fromkeys(other for other in named if other in paths() and other != name))
    return Model(name, text, reads, bool(re.search(r"^-- Stored\b", text, re.MULTILINE)))
