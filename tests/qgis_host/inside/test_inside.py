"""Run by pytest-qgis in the Python of QGIS, which ../test_qgis.py starts."""

import os
import sys
from pathlib import Path

import pytest
from qgis import core

LANDSCAPE, EXPECTED = Path(os.environ["LANDSCAPE"]), Path(os.environ["EXPECTED"])
TILES = {"LIDAR": str(LANDSCAPE / "lidar"), "IMAGERY": str(LANDSCAPE / "imagery")}
CLASSIFY = {**TILES, "MODEL": str(EXPECTED / "model.safetensors"), "OUTPUT": "TEMPORARY_OUTPUT"}
SPECIES = ["Beech", "Scots pine", "Spruce"]
sys.path.append(os.environ["QGIS_PLUGINPATH"])


@pytest.fixture(autouse=True)
def plugin(qgis_processing, qgis_new_project, monkeypatch):
    from processing.gui import Postprocessing

    import silvapoint_qgis

    monkeypatch.setattr(Postprocessing, "iface", None, raising=False)
    plugin = silvapoint_qgis.classFactory(None)
    plugin.initGui()
    yield plugin
    plugin.unload()


def loaded(algorithm, **values):
    """The layers that a run adds to the project."""
    import processing

    before = set(core.QgsProject.instance().mapLayers())
    processing.runAndLoadResults(f"silvapoint:{algorithm}", values)
    return [
        layer for key, layer in core.QgsProject.instance().mapLayers().items() if key not in before
    ]


def legend(layer):
    return {
        item.label(): item.symbol().color().name() for item in layer.renderer().legendSymbolItems()
    }


def project_layer(name):
    layer = core.QgsVectorLayer(str(LANDSCAPE / f"simulated_{name}.gpkg"), name)
    return core.QgsProject.instance().addMapLayer(layer)


def test_every_algorithm_has_help_and_unloading_removes_them(plugin):
    registry = core.QgsApplication.processingRegistry()
    algorithms = registry.providerById("silvapoint").algorithms()
    assert len(algorithms) == 24 and all(
        len(algorithm.shortHelpString()) > 60 for algorithm in algorithms
    )
    plugin.unload()
    assert registry.providerById("silvapoint") is None


def test_a_species_has_one_colour_in_every_output():
    layers = loaded("speciesclassify", **CLASSIFY, RASTER="TEMPORARY_OUTPUT")
    vector, raster = sorted(layers, key=lambda layer: isinstance(layer, core.QgsRasterLayer))
    colours = legend(vector)
    assert list(colours) == [*SPECIES, "Uncertain (under 60%)", "No species"]
    shown = {category.label: category.color.name() for category in raster.renderer().classes()}
    assert shown == {name: colours[name] for name in SPECIES} and len(set(shown.values())) == 3
    [stands] = loaded(
        "speciessummarise", MAP=vector, STANDS=project_layer("stands"), OUTPUT="TEMPORARY_OUTPUT"
    )
    assert legend(stands) == colours
    assert not {"torch", "rasterio", "laspy", "silvapoint"} & set(sys.modules)

    renderer, context = vector.renderer().clone(), core.QgsRenderContext()
    renderer.startRender(context, vector.fields())
    feature = next(vector.getFeatures("species IS NOT NULL"))
    for confidence, symbols in ((0.9, 1), (0.5, 2)):  # the second is the hatching
        feature["confidence"] = confidence
        context.expressionContext().setFeature(feature)
        assert len(renderer.symbolsForFeature(feature, context)) == symbols
    renderer.stopRender(context)


def test_selected_features_memory_layers_and_unsaved_edits():
    stands = project_layer("reference")
    stands.selectByIds([1, 3])
    selected = core.QgsProcessingFeatureSourceDefinition(stands.id(), True)
    [result] = loaded("speciesclassify", **CLASSIFY, POLYGONS=selected)
    assert [feature["stand"] for feature in result.getFeatures()] == [
        stands.getFeature(k)["stand"] for k in (1, 3)
    ]
    memory = stands.materialize(core.QgsFeatureRequest().setLimit(4))
    assert loaded("speciesclassify", **CLASSIFY, POLYGONS=memory)[0].featureCount() == 4
    stands.startEditing()
    stands.deleteFeature(1)
    assert loaded("speciesclassify", **CLASSIFY, POLYGONS=stands)[0].featureCount() == 5
    stands.rollBack()


def test_a_labelled_cloud_opens_in_colour_and_is_not_overwritten(tmp_path):
    values = {
        "INPUT": str(EXPECTED / "scans/tree 1.laz"),
        "OUTPUT": "TEMPORARY_OUTPUT",
        "DISPLAY_COPY": str(tmp_path / "t.copc.laz"),
    }
    layers = loaded("segment", **values)
    if "copc" not in core.QgsProviderRegistry.instance().providerList():
        assert layers == [] and (tmp_path / "t.copc.laz").exists()
        return
    [cloud], [again] = layers, loaded("segment", **values)
    assert cloud.pointCount() > 10_000 and cloud.renderer().attribute() == "component"
    assert {category.value(): category.label() for category in cloud.renderer().categories()}[
        1
    ] == "Wood"
    assert again.source().endswith("t_2.copc.laz")


def test_a_display_copy_whose_ending_was_added_replaces_no_file(tmp_path):
    (tmp_path / "raw.copc.laz").write_text("mine")
    values = {"INPUT": str(EXPECTED / "scans/tree 1.laz"), "OUTPUT": "TEMPORARY_OUTPUT"}
    loaded("segment", **values, DISPLAY_COPY=str(tmp_path / "raw.laz"))
    assert (tmp_path / "raw.copc.laz").read_text() == "mine"
    assert (tmp_path / "raw_2.copc.laz").exists()


def test_the_stem_map_loads_styled_and_is_not_overwritten(tmp_path):
    values = {"INPUT": str(EXPECTED / "scans/tree 1.laz"), "OUTPUT": str(tmp_path / "trees")}
    layers = {layer.name(): layer for layer in loaded("qsm", **values)}
    assert list(legend(layers["trees"])) == [
        "Tree, sized by DBH",
        "Cut by the edge",
        "Not modelled",
    ]
    assert layers["trees"].labelsEnabled() and layers["crowns"].featureCount() == 1
    assert 0.05 < next(layers["trees"].getFeatures())["dbh_m"] < 1
    assert all("trees_2" in layer.source() for layer in loaded("qsm", **values))


def test_fuel_rasters_load_styled():
    values = {"INPUT": str(EXPECTED / "scans/tree 1.laz"), "OUTPUT": "TEMPORARY_OUTPUT"}
    layers = {layer.name(): layer for layer in loaded("fuels", **values)}
    assert {"canopy_base_height", "canopy_bulk_density", "surface_fuel_depth"} <= set(layers)
    assert {layer.renderer().type() for layer in layers.values()} == {"singlebandpseudocolor"}
    assert 5 < layers["canopy_height"].renderer().classificationMax() < 40


def test_the_batch_dialogs_empty_cells_skip_outputs():
    empty = core.QgsProcessingOutputLayerDefinition("", core.QgsProject.instance())
    assert len(loaded("speciesclassify", **CLASSIFY, RASTER=empty, AREAS="", BANDS="")) == 1


def test_the_example_loads_its_imagery_and_stands():
    assert len(loaded("speciesexample", OUTPUT="TEMPORARY_OUTPUT", STANDS=2)) == 5


def test_cancel_ends_the_engine_and_leaves_nothing(tmp_path):
    algorithm = core.QgsApplication.processingRegistry().createAlgorithmById(
        "silvapoint:speciestrain"
    )
    feedback, context = core.QgsProcessingFeedback(), core.QgsProcessingContext()
    feedback.progressChanged.connect(lambda share: share > 2 and feedback.cancel())
    labels = {"LABELS": str(LANDSCAPE / "simulated_training.gpkg"), "FIELD": "species"}
    endless = {"METHOD": 1, "EPOCHS": 10_000, "OUTPUT": str(tmp_path / "m.safetensors")}
    assert algorithm.run({**TILES, **labels, **endless}, context, feedback)[0] == {}
    assert feedback.isCanceled() and not list(tmp_path.iterdir())
    assert not list(Path(os.environ["TMPDIR"]).glob("silvapoint-*"))
    with pytest.raises(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
