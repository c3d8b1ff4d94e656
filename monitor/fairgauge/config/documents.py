"""YAML documents that people write: strict keys, and errors that name the file, key and fix."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    PlainValidator,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.limits import MAX_DOCUMENT_VALUES, MAX_NESTING, MAX_VALUE_LENGTH
from fairgauge.base.times import parse_duration, parse_time

KeyPath = tuple[str | int, ...]
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")
_NULLS = ("", "~", "null", "Null", "NULL")
_PROBLEMS_SHOWN = 10
_PLAIN = {
    **dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", ""),
    **dict.fromkeys("\u2010\u2011\u2013\u2014\u2022\u2212", "-"),
    **dict.fromkeys("\u201c\u201d\u201e", '"'),
    **dict.fromkeys("\u2018\u2019", "'"),
    "\uff1a": ":",
    "\uff0c": ",",
}
"""What editors and web pages put in place of YAML's own signs. The others are kinds of space."""
# The first such character of each line, outside quotes and comments.
_LOOK_ALIKE = re.compile(
    r"""^(?:"[^"\n]*"|'[^'\n]*'|[^#"'\n])*?"""
    rf"[{''.join(_PLAIN)}\u00a0\u2000-\u200a\u202f\u205f\u3000]",
    re.MULTILINE,
)
_NOT_YAML = "not valid YAML"
_LOOK_ALIKES_TRIED = 10


class KeyedError(InputError):
    """Raised by a section's validator to point at one of its keys."""

    def __init__(self, key: str | KeyPath, message: str) -> None:
        super().__init__(message)
        self.path = (key,) if isinstance(key, str) else key


class Section(BaseModel):
    """A mapping in a document. Unknown keys and keys with no value are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if data is None:
            return {}
        if isinstance(data, dict):
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            for key, value in data.items():
                if key not in keys:
                    raise KeyedError(key, f"is not a key here; {suggest(key, keys)}")
                if value is None:
                    raise KeyedError(key, "has no value; give one or remove the key")
        return data


def refuse_repeats(path: KeyPath, names: list[str]) -> None:
    """Refuse a list in which two items have one name."""
    earlier = set()
    for index, name in enumerate(names):
        if name in earlier:
            raise KeyedError((*path, index), f"the name {quote(name)} is used twice; change one")
        earlier.add(name)


class OneOrMany:
    """Marks a list that may be written as its only item."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        as_list = BeforeValidator(lambda item: item if isinstance(item, list | tuple) else [item])
        return as_list.__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        many = handler(schema)
        return {"anyOf": [many["items"], many]}


def _printable(text: str) -> str:
    if not text.isprintable():
        raise InputError("must not hold line breaks or control characters")
    return text


def _whole_seconds(value: object) -> int:
    seconds = parse_duration(value)
    if seconds % 1:
        raise InputError("must be a whole number of seconds")
    return int(seconds)


def _duration_or_never(value: object) -> float:
    return math.inf if value == "never" else parse_duration(value)


# An editor reads `2026.1` or `NO` as a number or a boolean; fairgauge reads both as text.
_ANY_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
DURATION_SCHEMA = {"type": "string", "pattern": r"^(\d+(\.\d+)? ?(ms|[ywdhms]) ?)+$"}
Text = Annotated[str, _ANY_SCALAR]
Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_VALUE_LENGTH),
    AfterValidator(_printable),
    _ANY_SCALAR,
]
Names = Annotated[tuple[Name, ...], OneOrMany()]
Duration = Annotated[float, BeforeValidator(parse_duration), WithJsonSchema(DURATION_SCHEMA)]
DurationOrNever = Annotated[
    float,
    PlainValidator(_duration_or_never),
    WithJsonSchema({"anyOf": [DURATION_SCHEMA, {"const": "never"}]}),
]
Seconds = Annotated[int, BeforeValidator(_whole_seconds), WithJsonSchema(DURATION_SCHEMA)]
Instant = Annotated[
    float, BeforeValidator(parse_time), WithJsonSchema({"type": ["string", "number"]})
]

S = TypeVar("S", bound=Section)


def parse_document(
    kind: type[S],
    text: str,
    source: str,
    environment: Mapping[str, str] | None = None,
    stand_in: Callable[[KeyPath], str | None] = lambda path: None,
) -> S:
    """Read one YAML document. `${VAR}` is replaced only where an environment is given.

    `stand_in` may give a value for a key whose variable is not set.
    """

    def parse(text: str) -> S:
        return _parse(kind, text, source, _Reader(source, environment, stand_in))

    try:
        return parse(text)
    except InputError as error:
        if (cause := _look_alike_at_fault(text, str(error), parse)) is None:
            raise
        raise InputError(f"{source}, {cause}") from None


def plain_document(text: str, source: str) -> Any:
    """A document that is known to parse, as lists, mappings and text, with its aliases resolved."""
    root = yaml.compose(text, yaml.BaseLoader)
    assert root is not None
    return _Reader(source, None, lambda path: None).read(root, ())


def _look_alike_at_fault(text: str, problem: str, parse: Callable[[str], object]) -> str | None:
    """Name a pasted character that only looks like YAML's own, if it caused the problem."""
    for match in islice(_LOOK_ALIKE.finditer(text), _LOOK_ALIKES_TRIED):
        character, line = match[0][-1], text.count("\n", 0, match.end()) + 1
        plain, start = _PLAIN.get(character, " "), match.start()
        its_line, newline, rest = text[start:].partition("\n")
        retyped = "".join(_PLAIN.get(sign, " " if sign.isspace() else sign) for sign in its_line)
        try:
            parse(text[:start] + retyped + newline + rest)
        except InputError as error:
            is_worse = _NOT_YAML in str(error) and _NOT_YAML not in problem
            if is_worse or str(error) == problem:
                continue
        name = f"{unicodedata.name(character).lower()} (U+{ord(character):04X})"
        fix = {"": "delete it", " ": "type a plain space instead"}.get(
            plain, f"type {plain} instead"
        )
        return f"line {line}: holds the character {name}, as pasted text often does; {fix}"
    return None


def _parse(kind: type[S], text: str, source: str, reader: "_Reader") -> S:
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{source}, line {line}: {_NOT_YAML} ({error.problem}); check the indentation, "
            "and put quotes around values that hold : # * or braces"
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(
            f"{source}, line {line}: holds control characters, such as U+{error.character:04X}; "
            "delete them, and save it as UTF-8 text"
        ) from None
    except RecursionError:
        raise InputError(f"{source}: nested more than {MAX_NESTING} levels deep") from None
    if root is None:
        raise InputError(f"{source}: the file is empty")
    try:
        return kind.model_validate(reader.read(root, ()))
    except ValidationError as error:
        problems = [reader.locate(*explain(detail)) for detail in _causes(error.errors())]
        raise InputError("\n".join(problems[:_PROBLEMS_SHOWN])) from None


class _Reader:
    """Turns YAML nodes into lists, mappings and text, and remembers each key's line.

    Scalars stay text for pydantic to convert: PyYAML would read `NO` as false and the version
    `2026.10` as 2026.1.
    """

    def __init__(
        self,
        source: str,
        environment: Mapping[str, str] | None,
        stand_in: Callable[[KeyPath], str | None],
    ) -> None:
        self._stand_in = stand_in
        self._source = source
        self._environment = environment
        self._lines: dict[KeyPath, int] = {}

    def locate(self, path: KeyPath, message: str) -> str:
        """A message with its file and key, and the line of that key or of the nearest above it."""
        nearest = next(path[:n] for n in range(len(path), -1, -1) if path[:n] in self._lines)
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
        location = f"{self._source}, line {self._lines[nearest]}"
        return f"{location}: {key.lstrip('.')}: {message}" if path else f"{location}: {message}"

    def read(self, node: yaml.Node, path: KeyPath) -> Any:
        self._lines.setdefault(path, node.start_mark.line + 1)
        if len(path) > MAX_NESTING:
            raise InputError(f"{self._source}: nested more than {MAX_NESTING} levels deep")
        if len(self._lines) > MAX_DOCUMENT_VALUES:
            raise InputError(f"{self._source}: holds more than {MAX_DOCUMENT_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        assert isinstance(node, yaml.ScalarNode)
        if node.style is None and node.value in _NULLS:
            return None
        if self._environment is None:
            return node.value
        try:
            return with_variables(node.value, self._environment)
        except KeyError as unset:
            if (value := self._stand_in(path)) is None:
                message = f"the environment variable {unset.args[0]} is not set"
                raise InputError(self.locate(path, message)) from None
            return value

    def _mapping(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(self.locate(path, "a key must be plain text"))
            here = (*path, key.value)
            self._lines[here] = key.start_mark.line + 1
            if key.value in mapping:
                raise InputError(self.locate(here, "is given twice; keep one"))
            mapping[key.value] = self.read(value, here)
        merged = mapping.pop("<<", {})
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise InputError(self.locate((*path, "<<"), "must name a mapping"))
            mapping = defaults | mapping
        return mapping


def with_variables(text: str, environment: Mapping[str, str]) -> str:
    """Text with each `${NAME}` replaced, and `$${NAME}` left as `${NAME}`. Raises KeyError."""
    return _VARIABLE.sub(lambda found: found[0][1:] if found[1] else environment[found[2]], text)


def _causes(details: list[ErrorDetails]) -> list[ErrorDetails]:
    """Drop the "too short" that pydantic adds to a list whose items it refused."""
    return [
        detail
        for detail in details
        if detail["type"] != "too_short" or not detail["input"] or len(details) == 1
    ]


def explain(detail: ErrorDetails) -> tuple[KeyPath, str]:
    """Pydantic's complaint in a user's words. It repeats no value that could be a secret."""
    # Pydantic adds "[key]" and the tags of unions, which are written likewise, to the real keys.
    path = tuple(part for part in detail["loc"] if not str(part).startswith("["))
    kind, context = detail["type"], detail.get("ctx", {})
    if kind == "value_error":
        cause = context["error"]
        return (*path, *getattr(cause, "path", ())), str(cause)
    if kind == "literal_error":
        options = re.findall(r"'([^']*)'", context["expected"])
        near = get_close_matches(str(detail["input"])[:100].lower(), options, n=1)
        fix = f"; did you mean {quote(near[0])}?" if near else ""
        return path, f"must be {context['expected']}{fix}"
    message = {
        "missing": "is missing; add it",
        "model_type": "must be a mapping of keys to values",
        "dict_type": "must be a mapping of keys to values",
        "tuple_type": "must be a list, such as [a, b]",
        "string_type": "must be one piece of text",
        "too_short": "must not be empty",
        "string_too_short": "must not be empty",
        "int_parsing": "must be a whole number, such as 30",
        "float_parsing": "must be a number with a decimal point, such as 0.5",
    }.get(kind, detail["msg"].replace("Input should", "must"))
    return path, message
