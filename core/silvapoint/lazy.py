"""Export names from a package without importing their modules before they are used."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any, Callable


def exports(
    package: str, names_by_module: dict[str, list[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A ``__getattr__`` and a ``__dir__`` for ``package``.

    Modules are named from the package on. One that has no names is itself exported.
    """
    module_of = {
        name: module for module, names in names_by_module.items() for name in names or [module]
    }

    def get(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        module = import_module(f"{package}.{module_of[name]}")
        return getattr(module, name) if names_by_module[module_of[name]] else module

    return get, lambda: sorted({*vars(sys.modules[package]), *module_of})
