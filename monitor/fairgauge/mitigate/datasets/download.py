"""Fetches one file from its publisher. It appears whole or not at all."""

import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from fairgauge.base.errors import InputError
from fairgauge.read.tables.table import Table

_PATIENCE_SECONDS = 60


def fetch(url: str, path: Path, columns: Sequence[str]) -> None:
    """Download a file that has `columns` to `path`. A zip must hold it under the same name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    fix = f"get it by hand and save it as {path}"
    with TemporaryDirectory(dir=path.parent, prefix=".download-") as folder:
        answer, file = Path(folder, "answer"), Path(folder, path.name)
        try:
            _save(url, answer)
            if zipfile.is_zipfile(answer):
                with zipfile.ZipFile(answer) as packed, file.open("wb") as unpacked:
                    shutil.copyfileobj(packed.open(path.name), unpacked)
            else:
                answer.rename(file)
            # A page that asks for a login must not be kept as if it were the data.
            is_data = len(Table(file, columns).found) == len(columns)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise InputError(f"{url}: cannot be downloaded: {error}; {fix}") from None
        except (KeyError, zipfile.BadZipFile, zlib.error, InputError):
            is_data = False
        if not is_data:
            raise InputError(f"{url}: the answer does not hold {path.name}; {fix}")
        file.rename(path)


def _save(url: str, path: Path) -> None:
    with httpx.stream("GET", url, follow_redirects=True, timeout=_PATIENCE_SECONDS) as response:
        if not response.is_success:
            raise httpx.HTTPError(f"status {response.status_code}")
        with path.open("wb") as file:
            file.writelines(response.iter_bytes())
