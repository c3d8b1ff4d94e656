"""A fairness monitor that runs beside live models.

The names in `__all__` are the whole Python interface. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairgauge.base.errors import InputError
from fairgauge.version import __version__

if TYPE_CHECKING:
    from fairgauge.auditing.audit import audit
    from fairgauge.client import Client

__all__ = ["Client", "InputError", "__version__", "audit"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts quickly.
    if module := {"audit": "auditing.audit", "Client": "client"}.get(name):
        return getattr(import_module(f"fairgauge.{module}"), name)
    raise AttributeError(f"module 'fairgauge' has no attribute {name!r}")
