"""A file on this machine, with the names that messages and the store know it by."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Protocol, Self


@dataclass(frozen=True)
class NamedFile:
    """A file or a folder of parts, which may be only a copy of what the user named."""

    local: Path
    """Where to read it. Its ending says what kind of file it is."""
    shown: str
    """What messages call it, such as an object's URL. It holds no secret."""
    name: str
    """What the store and reports call it. Folders in it like `day=2026-01-05` give columns."""
    is_pipe: bool = False
    """A pipe may give the same rows in another order each time."""

    @classmethod
    def of(cls, file: "str | os.PathLike[str] | Self") -> Self:
        """A path under its own names. A `NamedFile` stays as it is."""
        if isinstance(file, NamedFile):
            return file
        path = Path(file)
        return cls(path, str(path), path.resolve().name if os.path.isdir(path) else path.name)  # noqa: PTH112

    def __str__(self) -> str:
        return self.shown

    def part(self, local: Path) -> "NamedFile":
        """A file inside this folder, named from the folder down."""
        inside = local.relative_to(self.local).as_posix()
        shown = (
            str(local) if self.shown == str(self.local) else f"{self.shown.rstrip('/')}/{inside}"
        )
        return NamedFile(local, shown, inside)

    @property
    def folders(self) -> tuple[str, ...]:
        """The folders in its `name`."""
        return PurePosixPath(self.name).parts[:-1]


class TableName(Protocol):
    """What a table is called: as text in messages, and by its `name` in reports."""

    @property
    def name(self) -> str: ...
