"""JSON Schemas of the files that people write."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from fairgauge.config.documents import Section
from fairgauge.config.service import Config
from fairgauge.policy.spec.cases import PolicyTests
from fairgauge.policy.spec.rules import Policy

DOCUMENTS: dict[str, type[Section]] = {"policy": Policy, "config": Config, "test": PolicyTests}


class _ForEditors(GenerateJsonSchema):
    """A generator that leaves out defaults, and the null of a key that may be absent."""

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        # Defaults are held in seconds and fractions, which is not how they are written.
        inner = schema["schema"]
        return self.generate_inner(inner["schema"] if inner["type"] == "nullable" else inner)


def json_schema(document: str) -> JsonSchemaValue:
    schema = DOCUMENTS[document].model_json_schema(schema_generator=_ForEditors)
    return {"$schema": _ForEditors.schema_dialect, **schema}
