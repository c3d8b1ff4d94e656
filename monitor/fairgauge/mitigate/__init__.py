"""Diagnose a gap and try corrections. Needs the `mitigate` extra.

The names in `__all__` are the whole interface. Each is imported on first use.

Start with diagnosing.py or experimenting.py. Both read their data with reading.py. A diagnosis
finds proxies (proxies.py) and explains a model (explaining.py). An experiment takes methods from
catalogue.py, runs trials of them (scheduling.py, search.py), has the evaluator judge each
(figures.py), and picks one (choice.py). The `*_records.py` files type their JSON, `*_result.py` put
it in words, and `*_sheets.py` in tables. The corrections themselves are in methods/.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fairgauge.base.errors import InputError

_EXTRA = ("fairlearn", "imblearn", "lightgbm", "optuna", "shap")
_MODULE_OF = {
    "diagnose": "diagnosing",
    "experiment": "experimenting",
    "load_folktables": "datasets.folktables",
    "load_bank_account_fraud": "datasets.bank_account_fraud",
    "Method": "catalogue",
}


def require_extra() -> None:
    """Raise an `InputError` that says what to install, if the extra's packages are missing."""
    if not all(map(find_spec, _EXTRA)):
        raise InputError(
            "this needs the mitigate extra; in a clone, run: pip install '.[mitigate]'"
        )


def __getattr__(name: str) -> Any:
    if name == "__all__" or name in _MODULE_OF or name[0].isupper():
        require_extra()
        if name in _MODULE_OF:
            return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        methods = import_module(f"{__name__}.methods")
        if name == "__all__":
            return [*_MODULE_OF, *methods.__all__]
        if name in methods.__all__:
            return getattr(methods, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
