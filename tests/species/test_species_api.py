"""The species pipelines and their results, as a Python user sees them."""

import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from silvapoint import species
from silvapoint.species.accuracy import accuracy_of
from silvapoint.species.maps import predicting
from silvapoint.tools import TOOLS

AREA = "300000,300120,200000,200120"


def test_importing_the_package_and_its_results_loads_no_heavy_library():
    code = (
        "import sys, silvapoint.species.results\n"
        "print(sorted({'numba', 'pandas', 'shapely', 'torch'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[]"


def test_every_exported_name_loads_and_every_tool_has_a_signature():
    assert all(callable(getattr(species, name)) for name in dir(species))
    for name, tool in TOOLS.items():
        if name.startswith("species_"):
            assert inspect.isclass(inspect.signature(tool.run).return_annotation)


def test_the_areas_of_a_map_are_the_table_that_was_written(mapped):
    written = pd.read_csv(mapped.written[1], keep_default_na=False)
    pd.testing.assert_frame_equal(mapped.areas, written)


def test_an_accuracy_gives_its_classes_and_confusion_as_data_frames():
    truth, predicted = np.array([0, 0, 0, 1]), np.array([0, 1, -1, 1])
    reasons = np.array(["", "", "no lidar", ""])
    accuracy = accuracy_of(
        ["oak", "pine"], truth, predicted, np.ones(4), reasons, np.arange(4), np.zeros(4, int), ""
    )
    assert accuracy.confusion_table.loc["oak"].to_dict() == {"oak": 1, "pine": 1, "No species": 1}
    assert accuracy.class_table.precision.to_dict() == {"oak": 1, "pine": 0.5}


def test_a_pipeline_resumes_no_work_that_was_done_with_other_options(
    models, sources, classify, tmp_path, monkeypatch
):
    """Called directly, it has no tool's record of its arguments to tell two runs apart by."""
    survey = species.SurveySources(lidar=str(sources["lidar"]))
    outputs = species.MapOutputs(tmp_path / "direct.gpkg")
    monkeypatch.setattr(predicting, "BATCH", 4)

    def cancel_before_writing(share, stage):
        if stage == "Writing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        elsewhere = species.MapOptions(area="300120,300240,200120,200240")
        species.classify(
            models["lidar"], survey, elsewhere, outputs, progress=cancel_before_writing
        )
    direct = species.classify(models["lidar"], survey, species.MapOptions(area=AREA), outputs)
    assert direct.features.equals(classify("lidar", area=AREA).features)
