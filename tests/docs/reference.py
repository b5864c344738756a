"""Writes the reference pages from the code: `python -m tests.docs.reference`."""

import ast
import inspect
import json
import re
from enum import EnumType
from itertools import pairwise
from pathlib import Path

import typer
from pydantic.json_schema import GenerateJsonSchema

from gpuledger.api.app import build
from gpuledger.cli import app
from gpuledger.config.settings import Settings
from gpuledger.core.fields import Section
from gpuledger.metering.model import evidence, facts, mart_schemas

DOCS = Path(__file__).parents[2] / "docs"
_MADE = "<!-- Made from the code by `python -m tests.docs.reference`. -->\n"


def table(header, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


class _Described(GenerateJsonSchema):
    """Describes each field by the docstring under it."""

    def model_schema(self, schema):
        model, described = schema["cls"], super().model_schema(schema)
        for owner in reversed([one for one in model.__mro__ if issubclass(one, Section)]):
            for above, below in pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
                if isinstance(above, ast.AnnAssign) and isinstance(below, ast.Expr):
                    if above.target.id not in model.model_fields:
                        continue  # A class variable is no setting.
                    key = model.model_fields[above.target.id].alias or above.target.id
                    described["properties"][key]["description"] = inspect.cleandoc(
                        below.value.value
                    )
        return described


def settings_schema():
    return json.dumps(Settings.model_json_schema(schema_generator=_Described), indent=1) + "\n"


def settings_page():
    schema = json.loads(settings_schema())
    page = (
        f"{_MADE}# Settings\n\nThe file is `gpuledger.yaml`, or what `--config` or "
        "`GPULEDGER_CONFIG` names. An unknown key is an error, and numbers are read as the "
        "decimals they spell. Editors can check it against "
        "[settings.schema.json](settings.schema.json).\n"
    )
    for name, section in [("Top level", schema), *schema["$defs"].items()]:
        if "enum" in section:
            page += f"\n## {name}\n\nOne of {_type(section)}.\n"
        if "properties" not in section:
            continue
        rows = [
            (
                f"`{key}`",
                _type(field),
                "required" if key in section.get("required", ()) else _default(field),
                field.get("description", ""),
            )
            for key, field in section["properties"].items()
        ]
        about = "" if section is schema else section.get("description", "")
        page += f"\n## {name}\n\n" + (f"{about}\n\n" if about else "")
        page += table(("Key", "Type", "Default", "Meaning"), rows)
    return page


def _default(field):
    value = field.get("default")
    return "" if value in (None, [], "") else f"`{json.dumps(value).strip(chr(34))}`"


def _type(field):
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if choices := field.get("anyOf") or field.get("oneOf"):
        names = [_type(choice) for choice in choices if choice.get("type") != "null"]
        return "number" if names == ["number", "text"] else " or ".join(names)
    if values := field.get("enum") or ("const" in field and [field["const"]]):
        return " or ".join(f"`{value}`" for value in values)
    if field.get("type") == "array":
        return f"list of {_type(field['items'])}"
    names = {"string": "text", "object": "mapping", "date-time": "time", "path": "path"}
    return names.get(field.get("format")) or names.get(field.get("type"), field.get("type", "any"))


def cli_page():
    page = (
        f"{_MADE}# Command line\n\n`gpuledger [--config FILE] COMMAND`. Results go to stdout, "
        "progress and warnings to stderr. A refusal exits non-zero. Times are ISO 8601, start "
        "included, end excluded; one without an offset is in the configured time zone.\n"
    )
    for words, command in commands():
        arguments = [p.name.upper() for p in command.params if p.param_type_name == "argument"]
        page += f"\n## {' '.join([*words, *arguments])}\n\n{inspect.cleandoc(command.help)}\n"
        options = [p for p in command.params if p.param_type_name == "option" and not p.hidden]
        rows = [
            (f"`{'/'.join(p.opts + p.secondary_opts)}`", _value(p), p.help or "") for p in options
        ]
        page += "\n" + table(("Option", "Value", "Meaning"), rows) if rows else ""
    return page


def commands(group=None, words=()):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        else:
            yield (*words, name), command


def _value(option):
    kind = option.type_descriptor.annotation
    choices = ", ".join(kind) if isinstance(kind, EnumType) else ""
    default = ",".join(option.default or ()) if option.multiple else option.default
    has_default = default not in (None, False, "") and not option.required
    state = "required" if option.required else f"default {default}" if has_default else ""
    return "; ".join(filter(None, (choices, state)))


def routes_page():
    document = build(None, None, None).openapi()
    page = (
        f"{_MADE}# Routes\n\nThe [API](api.md) explains the parameters that most routes share, "
        "and [access](access.md) who may use what. Bold ones are required.\n\n"
    )
    rows = []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            asked = [p for p in operation.get("parameters", ()) if p["in"] == "query"]
            names = {p["name"]: p["required"] for p in asked} | _body(document, operation)
            listed = (f"**{name}**" if needed else name for name, needed in names.items())
            about = f"{operation['summary']} {operation.get('description', '')}"
            rows.append((f"`{method.upper()} {path}`", about, ", ".join(listed)))
    return page + table(("Route", "Does", "Parameters"), rows)


def _body(document, operation):
    if not (named := re.search(r"schemas/(\w+)", json.dumps(operation.get("requestBody")))):
        return {}
    schema = document["components"]["schemas"][named[1]]
    return {f"{key} (body)": key in schema.get("required", ()) for key in schema["properties"]}


def lake_page():
    page = (
        f"{_MADE}# Lake tables\n\nParquet files under `data_dir/lake`, one folder per table. Only "
        "the files that the catalog's `files` table lists without `retired_at` are current, so "
        "read them through `gpuledger sql` and not by a wildcard. Columns ending in `_at` are "
        "Unix seconds. The first four tables are facts. The next four are derived from them, and "
        "`gpuledger rebuild` makes them again. Issued invoices keep their own copy of the holdings "
        "they billed, in the `evidence` tables.\n\nFacts and derived tables have one file for each "
        "cluster and UTC day. Until a day is compacted, `samples` and `readings` may have one for "
        "each hour. If one write has many small days, they share a file, which is named after the "
        "first. The catalog then lists each day with its `first_row` and `row_count`. Rows of that "
        "file which it does not list are out of date.\n"
    )
    for module in (facts, mart_schemas, evidence):
        source = inspect.getsource(module)
        for name, schema in module.SCHEMAS.items():
            head, body = re.search(
                rf"((?:^#.*\n)+){name.upper()} = pa.schema\((.*?)^\)".replace(
                    ".*\\n", "[^\\n]*\\n"
                ),
                source,
                re.MULTILINE | re.DOTALL,
            ).groups()
            shared = re.search(r"^_STRETCH = \[.*?^\]", source, re.MULTILINE | re.DOTALL)
            notes = {"day_at": "The start of the UTC day that this copy of the row is in."}
            notes |= _notes((shared[0] if shared else "") + body)
            about = re.sub(r"^# ?", "", head, flags=re.MULTILINE).replace("\n  ", "\n    ")
            rows = [
                (f"`{f.name}`", str(f.type).split("<")[0], notes.get(f.name, "")) for f in schema
            ]
            page += f"\n## {name}\n\n{about}\n" + table(("Column", "Type", "Meaning"), rows)
    return page


def _notes(source):
    """Each column's comment, whether it stands above it or after it."""
    found = re.findall(r'((?:^ +#.*\n)*) +\("(\w+)", pa\.[^#\n]*(#.*)?', source, re.MULTILINE)
    return {name: (above + after).replace("#", "") for above, name, after in found}


PAGES = {
    "settings.md": settings_page,
    "settings.schema.json": settings_schema,
    "cli.md": cli_page,
    "routes.md": routes_page,
    "lake.md": lake_page,
}

if __name__ == "__main__":
    for file_name, make in PAGES.items():
        (DOCS / file_name).write_text(make())
