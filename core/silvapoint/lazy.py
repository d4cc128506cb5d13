"""Export names from a package without importing their modules before they are used."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any, Callable


def exports(
    package: str, names_by_module: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A ``__getattr__`` and a ``__dir__`` for ``package``. Names are separated by spaces."""
    module_of = {
        name: module for module, names in names_by_module.items() for name in names.split()
    }

    def get(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        module = import_module(module_of[name])
        return module if module.__name__ == f"{package}.{name}" else getattr(module, name)

    return get, lambda: sorted({*vars(sys.modules[package]), *module_of})
