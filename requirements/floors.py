"""Prints constraints: dependencies at their lowest versions, and the test tools as pinned."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
for dependency in project["dependencies"]:
    print(re.sub(r"(\[.*\])?>=([^,]+).*", r"==\2", dependency))
for pin in (ROOT / "requirements" / "pins.txt").read_text().splitlines():
    if pin.partition("==")[0] in project["optional-dependencies"]["test"]:
        print(pin)
