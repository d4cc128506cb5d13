"""Build a tool's dialog from its declaration."""

from __future__ import annotations

import html
from dataclasses import dataclass
from typing import Any, Callable, Sequence

from .bundle import TOOLS, options_of
from .qt import new_dialog


@dataclass(frozen=True)
class _Control:
    widget: Any
    get: Callable[[], Any]
    set: Callable[[Any], None]


def _precision(low: float, high: float) -> tuple[int, float]:
    """The decimals and the step of a spin box for values from ``low`` to ``high``."""
    decimals = 3 if high <= 30 else 1
    if 0 < low < 0.001:
        decimals = 4
    if high <= 0.1:
        return decimals, 0.0005
    return decimals, 0.01 if high <= 10 else 1


def _number(qt: Any, parameter: dict[str, Any]) -> _Control:
    """A spin box. Where the default is None, one step below the range stands for that."""
    is_integer, optional = parameter["kind"] == "integer", parameter["default"] is None
    box = qt.QtWidgets.QSpinBox() if is_integer else qt.QtWidgets.QDoubleSpinBox()
    low, high = parameter["bounds"]
    if not is_integer:
        decimals, step = _precision(low, high)
        box.setDecimals(decimals)
        box.setSingleStep(step)
    box.setRange(low - box.singleStep() if optional else low, high)
    box.setSuffix(f" {parameter['unit']}".rstrip())
    box.setSpecialValueText("not set" if optional else "")
    return _Control(
        box,
        lambda: None if box.value() < low else box.value(),
        lambda value: box.setValue(box.minimum() if value is None else value),
    )


def _text(qt: Any, parameter: dict[str, Any]) -> _Control:
    widgets = qt.QtWidgets
    line = widget = widgets.QLineEdit()
    if parameter["kind"] in ("file", "output"):
        chooser = widgets.QFileDialog
        ask = chooser.getOpenFileName if parameter["kind"] == "file" else chooser.getSaveFileName

        def browse(*_: object) -> None:
            start = (widget, parameter["label"], line.text())
            folder = parameter["suffix"] == "/"
            chosen = chooser.getExistingDirectory(*start) if folder else ask(*start)[0]
            line.setText(chosen or line.text())

        widget, button = widgets.QWidget(), widgets.QToolButton()
        button.setText("…")
        button.clicked.connect(browse)
        row = widgets.QHBoxLayout(widget)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(line)
        row.addWidget(button)

    def get() -> str | None:
        cleared = None if parameter["kind"] in ("file", "output") else ""
        return line.text().strip() or cleared

    return _Control(widget, get, lambda value: line.setText(value or ""))


def _control(qt: Any, parameter: dict[str, Any], fields: Sequence[str]) -> _Control:
    kind = parameter["kind"]
    if kind == "switch":
        box = qt.QtWidgets.QCheckBox()
        return _Control(box, box.isChecked, box.setChecked)
    if kind in ("choice", "field"):
        box = qt.QtWidgets.QComboBox()
        box.addItems(list(parameter["choices"] or fields))
        return _Control(box, box.currentText, lambda value: box.setCurrentText(value or ""))
    return _number(qt, parameter) if parameter["bounds"] else _text(qt, parameter)


def ask(
    qt: Any, tool: str, values: dict[str, Any], defaults: dict[str, Any], fields: Sequence[str]
) -> dict[str, Any] | None:
    """The user's values, starting from ``values``, or None if the dialog is cancelled."""
    widgets = qt.QtWidgets
    dialog = new_dialog(qt, TOOLS[tool]["label"], TOOLS[tool]["help"])
    basic, advanced = widgets.QWidget(), widgets.QWidget()
    forms = {False: widgets.QFormLayout(basic), True: widgets.QFormLayout(advanced)}
    controls, advanced_changed = {}, False
    for parameter in options_of(tool):
        name = parameter["name"]
        control = controls[name] = _control(qt, parameter, fields)
        control.set(values[name])
        control.widget.setObjectName(name)
        control.widget.setToolTip(f"<p>{html.escape(parameter['help'])}</p>")
        forms[parameter["advanced"]].addRow(parameter["label"], control.widget)
        advanced_changed |= parameter["advanced"] and values[name] != defaults[name]

    def restore(*_: object) -> None:
        for name, control in controls.items():
            control.set(defaults[name])

    def show_advanced(shown: bool) -> None:
        advanced.setVisible(shown)
        dialog.layout().activate()
        dialog.resize(dialog.width(), dialog.layout().totalHeightForWidth(dialog.width()))

    # A remembered advanced value must not act unseen.
    advanced_switch = widgets.QCheckBox("Show advanced options")
    advanced_switch.setChecked(advanced_changed)
    advanced_switch.toggled.connect(show_advanced)
    kinds = widgets.QDialogButtonBox.StandardButton
    buttons = widgets.QDialogButtonBox(kinds.Ok | kinds.Cancel | kinds.RestoreDefaults)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    buttons.button(kinds.RestoreDefaults).clicked.connect(restore)
    for part in (basic, advanced_switch, advanced, buttons):
        dialog.layout().addWidget(part)
    advanced.setVisible(advanced_changed)

    accepted = dialog.exec()
    chosen = {name: control.get() for name, control in controls.items()}
    dialog.deleteLater()
    if not accepted:
        return None
    return {name: defaults[name] if value is None else value for name, value in chosen.items()}
