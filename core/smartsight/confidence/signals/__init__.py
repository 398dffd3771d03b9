"""The signals. Every module in this folder is imported, and registers the one that it defines."""

from importlib import import_module
from pkgutil import iter_modules

from smartsight.confidence.signals.base import SIGNALS, Probes, Signal, Subject, register_signal

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["SIGNALS", "Probes", "Signal", "Subject", "register_signal"]
