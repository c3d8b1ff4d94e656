"""Writes YAML, and changes a person's YAML text in one place while the rest stays as it is."""

import re
from collections.abc import Callable
from typing import Any

import yaml

from fairgauge.base.errors import InputError
from fairgauge.config.documents import KeyPath, plain_document


class _WithoutAnchors(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _dump(value: object, is_flow: bool | None, width: int) -> str:
    return yaml.dump(
        value,
        Dumper=_WithoutAnchors,
        default_flow_style=is_flow,
        sort_keys=False,
        allow_unicode=True,
        width=width,
    )


def flow(value: list[Any] | dict[str, Any]) -> str:
    """A list or a mapping as YAML on one line."""
    return _dump(value, True, 10**6).strip()


def block(value: object, depth: int) -> str:
    """A value as lines of YAML. What lies more than `depth` levels down stays on its key's line."""
    if depth and isinstance(value, dict) and value:
        lines = []
        for key, inner in value.items():
            if depth > 1 and isinstance(inner, dict | list) and _is_nested(inner):
                lines.append(f"{flow([key])[1:-1]}:\n{_indented(block(inner, depth - 1), 2)}")
            else:
                lines.append(_pair(key, inner))
        return "".join(lines)
    if isinstance(value, list):
        return "".join(f"- {_indented(block(item, depth), 2).lstrip()}" for item in value)
    return flow([value])[1:-1] + "\n"


def _is_nested(value: list[Any] | dict[str, Any]) -> bool:
    return bool(value) and (isinstance(value, dict) or isinstance(value[0], dict))


def _pair(key: str, value: object) -> str:
    return flow({key: value})[1:-1] + "\n"


def _indented(lines: str, spaces: int) -> str:
    return "".join(" " * spaces + line for line in lines.splitlines(keepends=True))


def without_variables(value: Any) -> Any:
    """Some settings, with whatever in their texts looks like a `${VARIABLE}` escaped."""
    if isinstance(value, dict):
        return {key: without_variables(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(without_variables, value)]
    return re.sub(r"(?=\$\{\w+\})", "$", value) if isinstance(value, str) else value


class EditedText:
    """A YAML document's text. Each change is read back, and refused if it did anything else."""

    def __init__(self, text: str, source: str) -> None:
        self.text, self._source = text, source
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def add_key(self, path: KeyPath, key: str, value: object, depth: int = 1) -> None:
        """Add a key at the end of a mapping."""
        lines = block({key: value}, depth)
        gap = "" if path else "\n"
        text = self._appended(self._node(path), gap + lines, flow({key: value})[1:-1])
        self._take(text, path, lines, lambda old: old | plain_document(lines, self._source))

    def add_item(self, path: KeyPath, item: dict[str, Any]) -> None:
        """Add a mapping at the end of a list."""
        lines = block([item], 1)
        text = self._appended(self._node(path), lines, flow(item))
        self._take(text, path, lines, lambda old: old + plain_document(lines, self._source))

    def replace(self, path: KeyPath, value: object) -> None:
        """Put a value in the place of another."""
        node, new = self._node(path), flow([value])[1:-1]
        start, end = node.start_mark.index, node.end_mark.index
        if isinstance(node, yaml.CollectionNode) and not node.flow_style:
            end = node.value[-1].end_mark.index
            new = "  " + new  # A list's dashes may stand right under its key, and this may not.
        text = self.text[:start] + new + self.text[end:]
        self._take(text, path, new, lambda old: plain_document(new, self._source))

    def _node(self, path: KeyPath) -> yaml.Node:
        root = yaml.compose(self.text, yaml.BaseLoader)
        assert root is not None
        node: yaml.Node = root
        for step in path:
            if isinstance(step, int):
                node = node.value[step]
            else:  # A key that is merged in from elsewhere has no text here, which `_take` finds.
                node = next((value for key, value in node.value if key.value == step), node)
        return node

    def _appended(self, node: yaml.Node, as_lines: str, as_flow: str) -> str:
        text = self.text
        if not isinstance(node, yaml.CollectionNode):
            return text
        if node.flow_style:
            if not node.value:
                closing = node.end_mark.index - 1
                return text[:closing] + as_flow + text[closing:]
            last = node.value[-1]
            end = (last[1] if isinstance(last, tuple) else last).end_mark.index
            return f"{text[:end]}, {as_flow}{text[end:]}"
        end = node.end_mark.index
        if end < len(text):
            end = text.rfind("\n", 0, end) + 1
        lines = text[:end].splitlines(keepends=True)
        column = self._column_of_entries(node)
        # The comments at the end belong to what follows, unless they are indented further.
        while re.fullmatch(rf"\s*| {{0,{column}}}#.*\s*", lines[-1]):
            lines.pop()
        before = "".join(lines)
        added = _indented(as_lines, column) if column else as_lines
        if not before.endswith("\n"):
            added = "\n" + added
        return before + added.replace("\n", self._newline) + text[len(before) :]

    def _column_of_entries(self, node: yaml.CollectionNode) -> int:
        first = node.value[0]
        if isinstance(first, tuple):
            return int(first[0].start_mark.column)
        dash = self.text.rfind("-", 0, first.start_mark.index)
        return dash - self.text.rfind("\n", 0, dash) - 1

    def _take(self, text: str, path: KeyPath, added: str, change: Callable[[Any], Any]) -> None:
        holder = {"": plain_document(self.text, self._source)}
        parent: Any = holder
        *steps, last = ("", *path)
        for step in steps:
            parent = parent[step]
        parent[last] = change(parent[last])
        try:
            is_right = plain_document(text, self._source) == holder[""]
        except (yaml.YAMLError, InputError):
            is_right = False
        if not is_right:
            place = ".".join(map(str, path)) or "its top level"
            raise InputError(
                f"{self._source}: {place} cannot be changed by itself, as happens with anchors "
                f"and aliases. Nothing was written. Write it out in full, or add this by hand:\n"
                f"{added.rstrip()}"
            )
        self.text = text
