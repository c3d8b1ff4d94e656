"""JSON Schemas of the files that people write."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from fairgauge.config.documents import Section
from fairgauge.config.service import Config
from fairgauge.policy.spec.cases import PolicyTests
from fairgauge.policy.spec.rules import Policy

DOCUMENTS: dict[str, type[Section]] = {"policy": Policy, "config": Config, "test": PolicyTests}


class _ForEditors(GenerateJsonSchema):
    """A generator that leaves out defaults, and the null of a key that may be absent.

    It describes each key by its docstring. Pydantic's `use_attribute_docstrings` would parse the
    source whenever the sections are imported, and so slow down every command.
    """

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        described, section = super().model_schema(schema), schema["cls"]
        for name, docstring in _docstrings(section).items():
            key = section.model_fields[name].alias or name
            described["properties"][key]["description"] = docstring
        return described

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        # Defaults are held in seconds and fractions, which is not how they are written.
        inner = schema["schema"]
        return self.generate_inner(inner["schema"] if inner["type"] == "nullable" else inner)


def _docstrings(section: type[Section]) -> dict[str, str]:
    """The text under each of a section's fields, including those that it inherits."""
    docstrings = {}
    for owner in reversed(section.__mro__[: section.__mro__.index(Section)]):
        (definition,) = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for statements in pairwise(definition.body):
            match statements:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docstrings[name] = inspect.cleandoc(text)
    return {name: text for name, text in docstrings.items() if name in section.model_fields}


def json_schema(document: str) -> JsonSchemaValue:
    schema = DOCUMENTS[document].model_json_schema(schema_generator=_ForEditors)
    return {"$schema": _ForEditors.schema_dialect, **schema}
