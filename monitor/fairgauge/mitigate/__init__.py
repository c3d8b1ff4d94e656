"""Diagnose a gap and try corrections. Needs the `mitigate` extra.

The names in `__all__` are the whole interface. Each is imported on first use.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fairgauge.base.errors import InputError

_EXTRA = ("fairlearn", "imblearn", "lightgbm", "optuna", "shap")
_HOMES = {
    "diagnose": "diagnosing",
    "experiment": "experimenting",
    "load_folktables": "datasets.folktables",
    "load_bank_account_fraud": "datasets.bank_account_fraud",
    "Method": "catalogue",
}


def require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise InputError(
            "this needs the mitigate extra; in a clone, run: pip install '.[mitigate]'"
        )


def __getattr__(name: str) -> Any:
    if name == "__all__" or name in _HOMES or name[0].isupper():
        require_extra()
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        methods = import_module(f"{__name__}.methods")
        if name == "__all__":
            return [*_HOMES, *methods.__all__]
        if name in methods.__all__:
            return getattr(methods, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
