"""A main window around the pycc double: ``double_window.py VERSION PLUGIN_FOLDER...``."""

import importlib
import sys
from pathlib import Path

from PySide6 import QtGui, QtWidgets

sys.path.insert(0, str(Path(__file__).with_name("double")))
import pycc


def main(version, *folders):
    pycc._reset(version)
    application = QtWidgets.QApplication([])
    window = QtWidgets.QMainWindow(objectName="MainWindow")
    progress = QtWidgets.QProgressDialog(window)
    progress.reset()
    progress.canceled.connect(lambda: setattr(pycc._state, "cancel", True))
    pycc._state.on_events = application.processEvents
    pycc._state.on_progress = progress.setVisible
    pycc._state.on_error = lambda message: QtWidgets.QMessageBox.warning(window, "Error", message)

    # As the host does: import every entry of each folder, then make every direct subclass.
    for folder in folders:
        sys.path.append(folder)
        for entry in Path(folder).iterdir():
            importlib.import_module(entry.stem)
    menu = window.menuBar().addMenu("Plugins")
    for plugin in pycc.PythonPluginInterface.__subclasses__():
        for action in plugin().getActions():
            menu.addAction(QtGui.QIcon(action._icon), action._name, action._target)
    window.show()
    application.exec()


if __name__ == "__main__":
    main(*sys.argv[1:])
