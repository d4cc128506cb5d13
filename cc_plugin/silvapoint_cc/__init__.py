"""Silvapoint's menu in CloudCompare."""

from __future__ import annotations

import pycc

from . import actions
from .bundle import FOLDER


class Silvapoint(pycc.PythonPluginInterface):
    """Nothing here touches Qt or the engine: CloudCompare 2.14 loads plugins on another thread."""

    def __init__(self) -> None:
        pycc.PythonPluginInterface.__init__(self)

    def getIcon(self) -> str:
        return str(FOLDER / "icons" / "separate.svg")

    def getActions(self) -> list[pycc.Action]:
        return [
            pycc.Action(
                name, actions.with_error_dialog(action), str(FOLDER / "icons" / f"{icon}.svg")
            )
            for name, action, icon in actions.MENU
        ]
