"""Questions and results, as dialogs with a row of buttons."""

from __future__ import annotations

from functools import partial
from typing import Any, Sequence

from .qt import new_dialog


def choose(qt: Any, title: str, text: str, choices: Sequence[str], table: str = "") -> str | None:
    """The button that the user pressed, or None for Close. ``table`` is shown in a fixed font."""
    widgets, dialog = qt.QtWidgets, new_dialog(qt, title, text)
    if table:
        view = widgets.QPlainTextEdit()
        view.setPlainText(table)
        view.setReadOnly(True)
        view.setLineWrapMode(widgets.QPlainTextEdit.LineWrapMode.NoWrap)
        fonts = qt.QtGui.QFontDatabase
        view.setFont(fonts.systemFont(fonts.SystemFont.FixedFont))
        dialog.layout().addWidget(view)
        dialog.resize(860, 520)

    def finish(number: int, *_: object) -> None:
        dialog.done(number)

    row = widgets.QHBoxLayout()
    row.addStretch()
    for number, choice in [*enumerate(choices, 1), (0, "Close")]:
        button = widgets.QPushButton(choice)
        button.clicked.connect(partial(finish, number))
        row.addWidget(button)
    dialog.layout().addLayout(row)
    pressed = dialog.exec()
    dialog.deleteLater()
    return choices[pressed - 1] if pressed else None


def open_in_browser(qt: Any, path: str) -> None:
    qt.QtGui.QDesktopServices.openUrl(qt.QtCore.QUrl.fromLocalFile(path))
