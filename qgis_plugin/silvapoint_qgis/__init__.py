"""Silvapoint in the QGIS Processing toolbox."""

from typing import Any


def classFactory(iface: Any) -> Any:
    from .provider import Plugin

    return Plugin()
