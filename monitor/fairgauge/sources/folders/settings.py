"""How a source reads its files, and which files a change of that makes it read again."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from msgspec.structs import replace

from fairgauge.base.errors import InputError
from fairgauge.config.model import Model, with_fields
from fairgauge.config.sources import FolderSource
from fairgauge.read.events.model_reader import ModelReader
from fairgauge.read.tables.table import FileOptions
from fairgauge.sources.folders import names
from fairgauge.sources.folders.ledger import Load
from fairgauge.store.backends.database import digest
from fairgauge.version import __version__

_ONLY_FOR_COMMANDS = re.compile(r" Or give every row one time with --time\.|; --time gives .* one")
_OPTION = re.compile(
    r"(?:load the file with |use )?--(date-format|decimal|encoding|sheet|real|model)\b"
)


def in_words_of_a_source(message: str) -> str:
    """A reader's message, with a source's keys in place of the options of `ingest`.

    >>> in_words_of_a_source("give the format with --date-format, such as %d/%m/%Y")
    "give the format with the source's `date_format`, such as %d/%m/%Y"
    """

    def as_key(option: re.Match[str]) -> str:
        verb = "" if option[0].startswith("--") else "set "
        return f"{verb}the source's `{option[1].replace('-', '_')}`"

    message = message.replace("--decimal . or --decimal ,", '--decimal, as "." or ","')
    return _OPTION.sub(as_key, _ONLY_FOR_COMMANDS.sub("", message))


def _stamp(*settings: object) -> str:
    return digest(repr(settings))[:8]


class Settings:
    """A source's models and options. It raises InputError for an option that makes no sense."""

    def __init__(self, source: FolderSource, models: Mapping[str, Model]) -> None:
        self.source, self.models = source, with_fields(models, source.fields)
        self.defaults = source.model or (tuple(models) if len(models) == 1 else ())
        """The models of the rows that name none."""
        real = tuple(map(str, source.real))
        try:
            self.options = FileOptions(
                source.encoding, source.sheet, source.date_format, source.decimal, real, True
            )
        except InputError as error:
            raise InputError(in_words_of_a_source(str(error))) from None
        every_setting = {name: model.model_dump_json() for name, model in self.models.items()}
        self.digest = _stamp(
            __version__, every_setting, self.defaults, self.options, source.subjects
        )
        """A file that could not be loaded is tried again when this changes."""
        paths = {name: ModelReader(name, model).paths for name, model in self.models.items()}
        self._of_model = {
            name: _stamp(name, model.fields.model_dump_json(), sorted(paths[name]), source.subjects)
            for name, model in self.models.items()
        }
        self._of_all_columns = _stamp(sorted({path for read in paths.values() for path in read}))
        self._of_defaults = {_stamp("default", name) for name in self.defaults}
        spellings = source.date_format, source.decimal
        self._of_parquet = _stamp(*spellings)
        self._of_workbook = _stamp(*spellings, "sheet", source.sheet)
        self._of_text = _stamp(*spellings, "encoding", source.encoding)

    def wants(self, name: str) -> bool:
        """Whether a file is among those that the source's `files` picks."""
        if names.last_name(name) == self.source.marker:
            return False
        patterns, spellings = self.source.files, (name, names.last_name(name))
        return not patterns or any(fnmatchcase(s, each) for s in spellings for each in patterns)

    def stamps(self, name: str, load: Load) -> set[str]:
        """A short hash of each setting that bears on what a file's rows are read as."""
        models = self.models if self.source.subjects else {*load.models, *self.defaults}
        stamps = {self._of_model[model] for model in models if model in self.models}
        if (ending := names.ending(name)) in names.WORKBOOK_ENDINGS:
            stamps.add(self._of_workbook)
        else:
            stamps.add(self._of_parquet if ending in names.PARQUET_ENDINGS else self._of_text)
        if not load.has_ids:  # Its fingerprints are of the columns that any model reads.
            stamps.add(self._of_all_columns)
        if load.has_losses:
            stamps.add(self.digest)
        return stamps | self._of_defaults

    def stamped(self, name: str, load: Load) -> Load:
        """A load that says it was read with these settings."""
        return replace(load, stamps=" ".join(sorted(self.stamps(name, load))))

    def outdates(self, name: str, load: Load) -> bool:
        """Whether a file would give something now that it did not when it was loaded."""
        return not self.stamps(name, load) <= set(load.stamps.split())
