"""The plugin still has the algorithms and parameters that release 0.2.0 saved or showed."""

import importlib
import re
import sys
import tomllib
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from manual import EXAMPLES, FOLDER

from silvapoint import bridge
from silvapoint.tools import TOOLS

MODELS = tomllib.loads((FOLDER / "qgis-models-0.2.0.toml").read_text(encoding="utf-8"))
ALGORITHMS_IN_THE_MANUAL = """setupengine speciesexample speciesgrid speciesdataset speciescolour
    speciestrain speciespureforest speciesclassify speciesassess speciessummarise segment
    segmentfolder evaluate qsm qsmfolder fuels fuelsfolder train pretrain benchmark""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def parameters():
    """The parameter names of each algorithm, as the plugin gives them to a mock of QGIS."""
    qgis = MagicMock()
    qgis.core.QgsProcessingAlgorithm = type(
        "Algorithm", (), {"addParameter": MagicMock(), "addOutput": MagicMock()}
    )
    declarations = {name: tool.declaration() for name, tool in TOOLS.items()}
    bundle = SimpleNamespace(FOLDER=None, TOOLS=declarations, bridge=bridge)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER.parents[1] / "qgis_plugin")
        for name in ("qgis", "qgis.core", "qgis.PyQt", "qgis.PyQt.QtCore", "qgis.PyQt.QtGui"):
            patch.setitem(sys.modules, name, qgis)
        patch.setitem(sys.modules, "silvapoint_qgis.bundle", bundle)
        module = importlib.import_module("silvapoint_qgis.algorithms")
        entries = importlib.import_module("silvapoint_qgis.catalogue").entries()
    for name in [name for name in sys.modules if name.startswith("silvapoint_qgis")]:
        del sys.modules[name]

    names = {}
    for algorithm in [module.SetUpEngine(), *map(module.ToolAlgorithm, entries)]:
        qgis.core.reset_mock()
        algorithm.initAlgorithm()
        names[algorithm.name()] = {arguments[0] for _, arguments, _ in qgis.core.method_calls}
    return names


@pytest.mark.parametrize("model", MODELS)
def test_a_saved_model_names_only_what_exists(model, parameters):
    for algorithm, names in MODELS[model].items():
        assert set(names) <= parameters[algorithm]


def test_the_manual_names_only_what_exists(parameters):
    assert set(ALGORITHMS_IN_THE_MANUAL) <= parameters.keys()
    command = EXAMPLES["qgis-process"]["text"]
    [algorithm] = re.findall(r"silvapoint:(\w+)", command)
    assert set(re.findall(r"(\w+)=", command)) <= parameters[algorithm]
