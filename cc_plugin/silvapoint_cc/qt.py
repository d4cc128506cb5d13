"""The host's own Qt binding, if it has one."""

from __future__ import annotations

import importlib
from typing import Any


def binding() -> Any:
    """PyQt5 or PySide6, whichever shares the host's Qt, with its modules loaded. Else None.

    A binding with a Qt of its own sees no application, and making one would abort the host.
    """
    for name in ("PyQt5", "PySide6"):
        try:
            widgets = importlib.import_module(f"{name}.QtWidgets")
        except ImportError:
            continue
        if widgets.QApplication.instance() is not None:
            importlib.import_module(f"{name}.QtCore")
            importlib.import_module(f"{name}.QtGui")
            return importlib.import_module(name)
    return None


def new_dialog(qt: Any, title: str, text: str) -> Any:
    """A dialog over the main window, whose vertical layout begins with ``text``."""
    # The main window that pycc offers is not a valid parent for a binding.
    windows = qt.QtWidgets.QApplication.topLevelWidgets()
    parent = next((window for window in windows if window.objectName() == "MainWindow"), None)
    dialog = qt.QtWidgets.QDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setMinimumWidth(480)
    label = qt.QtWidgets.QLabel(text)
    label.setTextFormat(qt.QtCore.Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    qt.QtWidgets.QVBoxLayout(dialog).addWidget(label)
    return dialog
