"""A user's work, scripted inside the host. It runs unchanged in the real one and in the double.

The host imports this file as a plugin. It presses the real menu entries and buttons, and leaves
what it saw in the folder ``SCENARIO_FOLDER``, with screenshots.
"""

import gc
import json
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import pycc

if "PySide6" in sys.modules:
    from PySide6 import QtCore, QtGui, QtWidgets

    QAction = QtGui.QAction
else:
    from PyQt5 import QtCore, QtGui, QtWidgets

    QAction = QtWidgets.QAction

FOLDER = Path(os.environ["SCENARIO_FOLDER"])
SEPARATE = "Separate wood and leaves"
seen = {}


def windows():
    return [window for window in QtWidgets.QApplication.topLevelWidgets() if window.isVisible()]


def main_window():
    return next(window for window in windows() if window.objectName() == "MainWindow")


def screenshot(name, widget=None):
    for _ in range(20):
        pycc.ProcessEvents()
        time.sleep(0.01)
    on_screen = widget is None and QtGui.QGuiApplication.platformName() == "xcb"
    screen = QtGui.QGuiApplication.primaryScreen()
    picture = screen.grabWindow(0) if on_screen else (widget or main_window()).grab()
    picture.save(str(FOLDER / f"{name}.png"))


def texts(dialog):
    labels = [label.text() for label in dialog.findChildren(QtWidgets.QLabel)]
    views = [view.toPlainText() for view in dialog.findChildren(QtWidgets.QPlainTextEdit)]
    return "\n".join(labels + views)


def click(dialog, text):
    buttons = dialog.findChildren(QtWidgets.QAbstractButton)
    next(button for button in buttons if button.text().replace("&", "") == text).click()


def use(name, *answers, cancel_after=None):
    """Trigger a menu entry and answer its dialogs in turn.

    An answer is a button's text, or a function of the dialog that returns one.
    """
    answers, record, ticks = list(answers), {"dialogs": []}, []
    busy = False

    def tick():
        nonlocal busy
        dialog = QtWidgets.QApplication.activeModalWidget()
        running = [w for w in windows() if isinstance(w, QtWidgets.QProgressDialog)]
        if busy:
            return
        busy = True
        if dialog is not None and dialog not in running:
            record["dialogs"].append(texts(dialog))
            answer = answers.pop(0) if answers else None
            if answer is None:
                record["unexpected"] = texts(dialog)
                dialog.reject()
            else:
                click(dialog, answer(dialog) if callable(answer) else answer)
            record["answered"] = time.perf_counter()
        elif running:
            ticks.append(time.perf_counter())
            if cancel_after and ticks[-1] - ticks[0] > cancel_after and "cancelled" not in record:
                screenshot("progress")
                record["cancelled"] = time.perf_counter()
                click(running[0], "Cancel")
        busy = False

    timer = QtCore.QTimer()
    timer.timeout.connect(tick)
    timer.start(20)
    menus = [w for w in QtWidgets.QApplication.allWidgets() if isinstance(w, QtWidgets.QMenu)]
    action = next(action for menu in menus for action in menu.actions() if action.text() == name)
    record["has_icon"] = not action.icon().pixmap(16, 16).isNull()
    started = time.perf_counter()
    action.trigger()
    timer.stop()
    ended = time.perf_counter()
    record["seconds"] = ended - record.get("cancelled", started)
    record["working"] = ticks[-1] - ticks[0] if ticks else 0
    record["longest_freeze"] = float(np.diff([*ticks, ended]).max(initial=0))
    record["unanswered"] = len(answers)
    return record


def pictured(name, button, prepare=None):
    def answer(dialog):
        if prepare:
            prepare(dialog)
        screenshot(name, dialog)
        return button

    return answer


def fields(cloud):
    return [cloud.getScalarFieldName(k) for k in range(cloud.getNumberOfScalarFields())]


def values(cloud, name):
    from silvapoint_cc.clouds import read_field

    return read_field(cloud, name)


def shift_of(cloud):
    shift = cloud.getGlobalShift()
    return [shift.x, shift.y, shift.z, cloud.getGlobalScale()]


def open_plot():
    """As the host opens a file in map coordinates: float32 points and a global shift."""
    records = np.load(FOLDER / "plot.npy")
    shift = [-float(np.floor(records[axis].min() / 100) * 100) for axis in "xyz"]
    cloud = pycc.ccPointCloud(*((records[a] + shift[k]).astype("f4") for k, a in enumerate("xyz")))
    cloud.setGlobalShift(*shift)
    cloud.setName("forêt plot")
    index = cloud.addScalarField("truth", records["truth"].astype("f4"))
    cloud.getScalarField(index).computeMinAndMax()
    pycc.GetInstance().addToDB(cloud, True)
    for action in main_window().findChildren(QAction):
        if action.objectName() in ("actionSetViewFront", "actionGlobalZoom"):
            action.trigger()
    return cloud


def select(cloud):
    pycc.GetInstance().setSelectedInDB(cloud, True)
    pycc.ProcessEvents()


def select_all(clouds):
    """The real host's Python selects one entity at a time, so this uses its tree as users do."""
    tree = main_window().findChild(QtWidgets.QTreeView, "dbTreeView")
    for cloud in clouds:
        if tree is None:
            select(cloud)
        else:
            rows = (tree.model().index(row, 0) for row in range(tree.model().rowCount()))
            item = next(row for row in rows if row.data() == cloud.getName())
            tree.selectionModel().select(item, QtCore.QItemSelectionModel.SelectionFlag.Select)
    pycc.ProcessEvents()


def get_engine():
    """Asking for a tool without an engine leads to the set-up."""
    existing = os.environ.get("SCENARIO_ENGINE")
    if existing:
        QtWidgets.QFileDialog.getExistingDirectory = lambda *_: existing
    button = "Use existing…" if existing else "Set up"
    return use(SEPARATE, pictured("set-up", button), pictured("separate", "Cancel"))


def correct(cloud):
    """The correction loop, on the wood and leaves as the field ``truth`` has them."""
    from silvapoint_cc import bundle, clouds

    seen["uncertain"] = use("Show uncertain points")
    screenshot("uncertain")
    seen["uncertainty"] = fields(cloud)[cloud.getCurrentDisplayedScalarFieldIndex()]
    pycc.GetInstance().setSelectedInDB(cloud, False)
    pieces = []
    for code, action in enumerate(("Mark as leaf", "Mark as wood", None)):
        chosen = values(cloud, "truth") == code if action else values(cloud, "truth") > 1
        if chosen.any():
            pieces.append(clouds.part_of(cloud, chosen, bundle.bridge.Monitor()))
            pieces[-1].setName(cloud.getName() + ".remaining" * code + ".segmented")
            pycc.GetInstance().addToDB(pieces[-1])
        if action:
            select(pieces[-1])
            seen[action] = use(action)
            pycc.GetInstance().setSelectedInDB(pieces[-1], False)
    select_all(pieces)

    def briefly(dialog):
        dialog.findChild(QtWidgets.QDoubleSpinBox, "minutes").setValue(
            float(os.environ["SCENARIO_MINUTES"])
        )

    def offered(dialog):
        seen["offered"] = (
            dialog.findChild(QtWidgets.QWidget, "model").findChild(QtWidgets.QLineEdit).text()
        )

    seen["fine-tune"] = use(
        "Fine-tune on corrections", pictured("fine-tune", "OK", briefly), pictured("tuned", "Close")
    )
    seen["with the new model"] = use(SEPARATE, pictured("offered", "OK", offered))
    for piece in pieces:
        pycc.GetInstance().setSelectedInDB(piece, False)
        piece.setEnabled(False)
    select(cloud)


def last_group():
    gc.collect()
    root = pycc.GetInstance().dbRootObject()
    group = root.getChild(root.getChildrenNumber() - 1)
    return group, [group.getChild(k) for k in range(group.getChildrenNumber())]


def measure(cloud):
    seen["qsm"] = use(
        "Measure trees and their volumes", pictured("qsm", "OK"), pictured("volumes", "Close")
    )
    group, members = last_group()
    meshes = [entity for entity in members if isinstance(entity, pycc.ccMesh)]
    seen["meshes"] = [[entity.size(), shift_of(entity.getAssociatedCloud())] for entity in meshes]
    seen["trees"] = {
        entity.getName().split(" (")[0]: np.unique(values(entity, "tree_id")).tolist()
        for entity in members
        if isinstance(entity, pycc.ccPointCloud)
    }
    screenshot("trees")
    for entity in members:
        entity.setEnabled(isinstance(entity, pycc.ccMesh))
    pycc.GetInstance().redrawAll()
    screenshot("cylinders")
    group.setEnabled(False)
    cloud.setEnabled(True)


def map_fuels(cloud):
    seen["fuels"] = use("Map wildfire fuels", pictured("fuels", "OK"), pictured("loads", "Close"))
    seen["shown fuel"] = fields(cloud)[cloud.getCurrentDisplayedScalarFieldIndex()]
    screenshot("fuel classes")
    seen["split fuels"] = use("Split into fuel classes")
    seen["fuel parts"] = {entity.getName(): entity.size() for entity in last_group()[1]}
    np.save(FOLDER / "fuel_class.npy", values(cloud, "fuel_class"))


def play():
    main_window().setGeometry(0, 0, 1280, 800)
    seen["nothing selected"] = use(SEPARATE, "OK")
    cloud = open_plot()
    select(cloud)
    seen["engine"] = get_engine()
    seen["settings"] = use("Engine settings", pictured("settings", "Close"))

    seen["cancel"] = use(SEPARATE, "OK", cancel_after=0.1)
    seen["fields after cancel"] = fields(cloud)
    seen["scratch after cancel"] = [p.name for p in Path(tempfile.gettempdir()).glob("silvapoint*")]

    seen["separate"] = use(SEPARATE, "OK")
    screenshot("labelled")
    np.save(FOLDER / "component.npy", values(cloud, "component"))
    shown = cloud.getCurrentDisplayedScalarFieldIndex()
    seen["shown"] = [cloud.sfShown(), fields(cloud)[shown], cloud.getScalarField(shown).getMax()]

    def add_height(dialog):
        dialog.findChild(QtWidgets.QCheckBox, "add_height").setChecked(True)
        click(dialog, "Show advanced options")

    def recall(dialog):
        seen["remembered"] = dialog.findChild(QtWidgets.QCheckBox, "add_height").isChecked()
        return "Cancel"

    seen["again"] = use(SEPARATE, pictured("advanced", "OK", add_height))
    seen["recall"] = use(SEPARATE, recall)
    seen["fields"] = fields(cloud)
    seen["evaluate"] = use(
        "Evaluate against a scalar field", pictured("evaluate", "OK"), pictured("scores", "Close")
    )

    if os.environ.get("SCENARIO_MINUTES"):
        correct(cloud)
    seen["split"] = use("Split into wood, leaf and ground clouds")
    group, parts = last_group()
    seen["shift"] = shift_of(cloud)
    seen["parts"] = {
        part.getName(): [part.size(), np.unique(values(part, "component")).tolist(), shift_of(part)]
        for part in parts
    }
    for part in parts:
        part.setEnabled(not part.getName().endswith("leaf"))
    pycc.GetInstance().redrawAll()
    screenshot("split")
    group.setEnabled(False)
    select(cloud)
    measure(cloud)
    map_fuels(cloud)
    seen["imported"] = sorted({"torch", "numba", "silvapoint"} & set(sys.modules))


def start():
    try:
        play()
    except Exception:
        seen["failure"] = traceback.format_exc()
        screenshot("failure")
    (FOLDER / "seen.json").write_text(json.dumps(seen, indent=1))
    os._exit(0)  # closing would ask whether to discard the clouds


QtCore.QTimer.singleShot(2500, start)
