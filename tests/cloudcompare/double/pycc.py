"""A stand-in for CloudCompare's pycc, with the traps of the real one.

Public names are checked against the real signatures. ``_state.version`` picks the behaviour of
scalar fields: "2.13", "2.14", or "2.13 with NumPy 2".
"""

import weakref
from types import SimpleNamespace
from xml.etree import ElementTree

import cccorelib
import numpy as np

_state = SimpleNamespace()


def _reset(version="2.13"):
    vars(_state).update(
        version=version,
        host=ccPythonInstance(),
        console=[],
        errors=[],
        progress=[],
        cancel=False,
        on_events=lambda: None,
        on_error=lambda message: None,
        on_progress=lambda shown: None,
    )


def _exported(array):
    view = array.view()
    if "NumPy 2" in _state.version:
        return np.lib.stride_tricks.as_strided(view, strides=(0,) * view.ndim)
    return view


class PythonPluginInterface:
    def __init__(self):
        self._initialised = True


class Action:
    def __init__(self, name, target, icon=None):
        assert icon is None or isinstance(icon, str)
        self._name, self._target, self._icon = name, target, icon


class ccColorScale:
    @staticmethod
    def LoadFromXML(filename):
        return ElementTree.parse(filename).findtext(".//name")


class _FieldView:
    """What 2.14 returns from asArray: it converts to an array, but is none."""

    def __init__(self, values):
        self._values = values

    def __array__(self, dtype=None, copy=None):
        return self._values.copy()


class ccScalarField:
    def __init__(self, name):
        self._name, self._scale, self._range = name, None, (3e38, -3e38)

    def _store(self, values):
        values = np.asarray(values, np.float64)
        finite = values[np.isfinite(values)]
        self._offset = finite[0] if _state.version == "2.14" and len(finite) else 0.0
        self._local = (values - self._offset).astype(np.float32)

    def _values(self):
        return self._local.astype(np.float64) + self._offset

    def asArray(self):
        return _FieldView(self._values()) if _state.version == "2.14" else _exported(self._local)

    def computeMinAndMax(self):
        known = self._values()[~np.isnan(self._local)]
        self._range = (known.min(), known.max()) if len(known) else (0, 0)

    def getMax(self):
        return float(self._range[1])

    def setColorScale(self, scale):
        self._scale = scale


class ccHObject:
    def __init__(self, name=""):
        self._name, self._children, self._enabled = name, [], True

    def getName(self):
        return self._name

    def setName(self, name):
        self._name = name

    def isEnabled(self):
        return self._enabled

    def setEnabled(self, state):
        self._enabled = state

    def addChild(self, child):
        self._children.append(weakref.ref(child))  # only addToDB keeps it alive
        return True

    def getChildrenNumber(self):
        return sum(child() is not None for child in self._children)

    def getChild(self, child):
        return [reference() for reference in self._children if reference() is not None][child]


class ccMesh(ccHObject):
    def __init__(self, vertices):
        super().__init__("Mesh")
        self._vertices, self._faces = vertices, []

    def addTriangle(self, i1, i2, i3):
        assert type(i1) is int and max(i1, i2, i3) < self._vertices.size()
        self._faces.append((i1, i2, i3))

    def getAssociatedCloud(self):
        return self._vertices

    def size(self):
        return len(self._faces)

    def showColors(self, state):
        self._colours_shown = state


class ccPointCloud(ccHObject):
    def __init__(self, arg0, arg1, arg2):
        super().__init__()
        self._points = np.column_stack([arg0, arg1, arg2]).astype(np.float32)
        self._fields, self._displayed, self._shown = [], None, False
        self._shift, self._scale = (0.0, 0.0, 0.0), 1.0

    def size(self):
        return len(self._points)

    def points(self):
        view = _exported(self._points)
        view.flags.writeable = False
        return view

    def setGlobalShift(self, x_, y, z):
        self._shift = (x_, y, z)

    def getGlobalShift(self):
        return cccorelib.CCVector3d(*self._shift)

    def setGlobalScale(self, scale):
        self._scale = scale

    def getGlobalScale(self):
        return self._scale

    def copyGlobalShiftAndScale(self, s):
        self._shift, self._scale = s._shift, s._scale

    def getNumberOfScalarFields(self):
        return len(self._fields)

    def getScalarField(self, index):
        return self._fields[index] if index >= 0 else None

    def getScalarFieldName(self, index):
        return self._fields[index]._name

    def getScalarFieldIndexByName(self, name):
        return next((k for k, field in enumerate(self._fields) if field._name == name), -1)

    def addScalarField(self, name, values=None):
        if self.getScalarFieldIndexByName(name) >= 0:
            raise RuntimeError("Failed to add scalar field")
        self._fields.append(ccScalarField(name))
        self._fields[-1]._store(np.zeros(self.size()))
        if len(values) != self.size():
            raise ValueError("the field stays behind")
        self._fields[-1]._store(values)
        return len(self._fields) - 1

    def deleteScalarField(self, index):
        self._fields[index] = self._fields[-1]
        self._fields.pop()

    def setCurrentDisplayedScalarField(self, index):
        self._displayed = self.getScalarField(index)

    def getCurrentDisplayedScalarFieldIndex(self):
        return self._fields.index(self._displayed) if self._displayed in self._fields else -1

    def showSF(self, state):
        self._shown = state

    def sfShown(self):
        return self._shown

    def showColors(self, state):
        self._colours_shown = state

    def colorize(self, arg0, arg1, arg2, arg3):
        self._colour = (arg0, arg1, arg2, arg3)
        return True

    def partialClone(self, reference):
        clone = ccPointCloud(*self._points[reference._rows].T)
        for field in self._fields:
            clone.addScalarField(field._name, field._values()[reference._rows])
            clone._fields[-1].computeMinAndMax()
        return clone


class ccPythonInstance:
    def __init__(self):
        self._entities, self._selected, self._frozen = [], [], False

    def getSelectedEntities(self):
        return list(self._selected)

    def setSelectedInDB(self, obj, selected):
        self._selected = [entity for entity in self._selected if entity is not obj]
        if selected:
            self._selected.append(obj)

    def addToDB(
        self, obj, updateZoom=False, autoExpandDBTree=True, checkDimensions=False, autoRedraw=True
    ):
        self._entities.append(obj)

    def dbRootObject(self):
        root = ccHObject()
        children = [child() for entity in self._entities for child in entity._children]
        for entity in self._entities:
            if entity not in children:
                root.addChild(entity)
        return root

    def freezeUI(self, state):
        self._frozen = state

    def updateUI(self):
        pass

    def redrawAll(self, only2D=False):
        pass


class ccProgressDialog:
    def __init__(self, cancelButton=False):
        self._cancellable = cancelButton

    def setMethodTitle(self, methodTitle):
        pass

    def setInfo(self, infoStr):
        _state.progress.append(infoStr)

    def update(self, arg0):
        assert 0 <= arg0 <= 100

    def start(self):
        _state.cancel = False
        _state.on_progress(True)

    def stop(self):
        _state.on_progress(False)

    def isCancelRequested(self):
        return self._cancellable and _state.cancel


class ccLog:
    @staticmethod
    def Print(message):
        _state.console.append(message)

    @staticmethod
    def Warning(message):
        _state.console.append(f"Warning: {message}")

    @staticmethod
    def Error(message):
        _state.errors.append(message)
        _state.on_error(message)


def GetInstance():
    return _state.host


def ProcessEvents():
    _state.on_events()


_reset()
