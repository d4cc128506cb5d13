"""Every algorithm and model, through the real qgis_process, from the ZIP, with the real engine."""

import configparser
import json
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import geopandas as gpd
import laspy
import numpy as np
import pytest
import rasterio
from installations import PREFIXES, Qgis

import silvapoint

HERE = Path(__file__).parent
# Every test that takes the ``qgis`` fixture is slow.
INSTALLATIONS = [pytest.param(prefix, marks=pytest.mark.slow) for prefix in PREFIXES]
NO_QGIS = pytest.param(
    None, marks=pytest.mark.skip("QGIS is not installed; SILVAPOINT_QGIS can name its prefix")
)


@pytest.fixture(scope="module", params=INSTALLATIONS or [NO_QGIS], ids=str)
def qgis(request, built, tmp_path_factory):
    return Qgis.with_plugin(request.param, built[3], tmp_path_factory.mktemp("qgis") / "forêt 森林")


@pytest.fixture
def out(tmp_path):
    """Every output goes into a folder with a non-ASCII name."""
    (tmp_path / "forêt 森林").mkdir()
    return tmp_path / "forêt 森林"


@pytest.fixture(scope="module")
def tiles(landscape):
    return {"LIDAR": landscape / "lidar", "IMAGERY": landscape / "imagery"}


@pytest.fixture(scope="module")
def labels(landscape):
    return {"LABELS": landscape / "simulated_training.gpkg", "FIELD": "species"}


@pytest.fixture(scope="module")
def expected(landscape, tiles, labels, tree, tmp_path_factory):
    """A folder with what the engine itself makes of the same inputs."""
    folder = tmp_path_factory.mktemp("expected")
    sources, known = ({key.lower(): values[key] for key in values} for values in (tiles, labels))
    silvapoint.species_train(**sources, **known, output=folder / "model.safetensors")
    silvapoint.species_classify(
        **sources, model=folder / "model.safetensors", output=folder / "map.gpkg"
    )
    silvapoint.species_summarise(
        map=folder / "map.gpkg",
        stands=landscape / "simulated_stands.gpkg",
        output=folder / "stands.gpkg",
    )
    silvapoint.write_cloud(folder / "scans/tree 1.laz", tree)
    silvapoint.segment(folder / "scans/tree 1.laz", folder / "labelled.laz")
    return folder


def same_features(first, second):
    return gpd.read_file(first).equals(gpd.read_file(second))


def same_labels(first, second):
    return np.array_equal(laspy.read(first).component, laspy.read(second).component)


def figures(report):
    return json.loads(Path(report).with_suffix(".json").read_text())["overall"]


def test_the_zip_meets_the_repositorys_rules(built):
    with zipfile.ZipFile(built[3]) as archive:
        names = archive.namelist()
        metadata = configparser.ConfigParser()
        metadata.read_string(archive.read("silvapoint_qgis/metadata.txt").decode())
    assert all(name.startswith("silvapoint_qgis/") and "pyc" not in name for name in names)
    assert {"silvapoint_qgis/__init__.py", "silvapoint_qgis/LICENSE"} <= set(names)
    assert built[3].stat().st_size < 20e6
    assert (
        metadata["general"]["email"] == "publisher@example.org"
        and "tracker" not in metadata["general"]
    )
    assert f"version={silvapoint.__version__}\n" in (HERE.parents[1] / "metadata.txt").read_text()


def test_without_an_engine_it_says_what_to_do_and_can_be_given_one(qgis, out):
    new_user = {"SILVAPOINT_ENGINE": "", "SILVAPOINT_HOME": str(out / "home")}
    example = {"OUTPUT": out / "example", "STANDS": 2}
    failed = qgis.attempt("speciesexample", example, **new_user)
    assert failed.returncode and "Run 'Set up engine' first" in failed.stdout + failed.stderr
    assert qgis.attempt("setupengine", {"EXISTING": sys.prefix}, **new_user).returncode == 0
    assert qgis.attempt("speciesexample", example, **new_user).returncode == 0
    assert len(list(out.glob("example/lidar/simulated*.laz"))) == 4


def test_train_classify_assess_and_summarise(qgis, landscape, tiles, labels, expected, out):
    model = qgis.run("speciestrain", tiles | labels, OUTPUT=out / "m.safetensors")["OUTPUT"]
    assert Path(model).read_bytes() == (expected / "model.safetensors").read_bytes()
    files = {"LIDAR_LAYERS": sorted(tiles["LIDAR"].iterdir()), "IMAGERY": tiles["IMAGERY"]}
    mapped = qgis.run(
        "speciesclassify", files, MODEL=model, OUTPUT=out / "map.gpkg", RASTER=out / "map.tif"
    )
    assert same_features(mapped["OUTPUT"], expected / "map.gpkg")
    with (
        rasterio.open(mapped["RASTER"]) as ours,
        rasterio.open(expected / "map_species.tif") as same,
    ):
        assert np.array_equal(ours.read(), same.read()) and ours.profile == same.profile
    assert len(list(tiles["LIDAR"].iterdir())) == 4  # no sidecars
    reference = {"LABELS": landscape / "simulated_reference.gpkg", "FIELD": "species"}
    report = qgis.run("speciesassess", reference, MAP=mapped["OUTPUT"], OUTPUT=out / "r.html")
    assert figures(report["OUTPUT"])["patches"] == 24
    stands = qgis.run(
        "speciessummarise",
        MAP=mapped["OUTPUT"],
        STANDS=landscape / "simulated_stands.gpkg",
        OUTPUT=out / "s.gpkg",
    )
    assert same_features(stands["OUTPUT"], expected / "stands.gpkg")


def test_grid_colour_training_set_and_pureforest(qgis, tiles, labels, out):
    extent = "300000,300100,200000,200150 [EPSG:32631]"
    assert (
        len(gpd.read_file(qgis.run("speciesgrid", AREA=extent, OUTPUT=out / "g.gpkg")["OUTPUT"]))
        == 6
    )
    tile = {
        "LIDAR": tiles["LIDAR"] / "simulated_0_0.laz",
        "IMAGERY_LAYER": tiles["IMAGERY"] / "simulated_0_0.tif",
    }
    coloured = laspy.read(
        qgis.run("speciescolour", tile, NIR_BAND=4, OUTPUT=out / "c.laz")["OUTPUT"]
    )
    assert (coloured.nir > 0).mean() > 0.99 and not coloured.red.any()
    data = qgis.run("speciesdataset", tiles | labels, OUTPUT=out / "set")["OUTPUT"]
    qgis.run("speciespureforest", DATA=data, SOURCES=1, OUTPUT=out / "p.safetensors")
    assert figures(out / "p.html")["patches"] >= 4


def test_segment_and_evaluate(qgis, expected, out):
    scan = expected / "scans/tree 1.laz"
    done = qgis.run("segment", INPUT=scan, OUTPUT=out / "l.laz", DISPLAY_COPY=out / "l.copc.laz")
    assert same_labels(done["OUTPUT"], expected / "labelled.laz")
    assert Path(done["DISPLAY_COPY"]).exists() and list(scan.parent.iterdir()) == [scan]
    report = qgis.run(
        "evaluate", INPUT=done["OUTPUT"], TRUTH_FIELD="true_component", OUTPUT=out / "e.html"
    )
    truth = silvapoint.evaluate(expected / "labelled.laz", "true_component").overall
    assert figures(report["OUTPUT"])["miou"] == truth.miou


def test_qsm_on_a_scan_and_a_folder(qgis, expected, out):
    volume = silvapoint.qsm(expected / "scans/tree 1.laz").trees["volume_m3"]
    qgis.run("qsm", INPUT=expected / "scans/tree 1.laz", OUTPUT=out / "one")
    qgis.run("qsmfolder", INPUT=expected / "scans", OUTPUT=out / "all")
    for folder in ("one", "all/tree 1"):
        assert np.array_equal(gpd.read_file(out / folder / "trees.gpkg")["volume_m3"], volume)


def test_the_model_maps_the_fuels_of_a_folder(qgis, expected, out):
    results = {"fuels:Fuel maps": out / "fuels"}
    qgis.run("Fuels of a folder of plots", results, INPUT=expected / "scans", LITTER_LOAD=0.5)
    silvapoint.fuels(expected / "scans/tree 1.laz", out / "expected", litter_load=0.5)
    grids = (out / folder / "quicfire/treesrhof.dat" for folder in ("fuels/tree 1", "expected"))
    assert len({path.read_bytes() for path in grids}) == 1 and (out / "fuels/plots.csv").exists()


def test_pretrain_train_and_benchmark(qgis, tree, expected, out):
    scans = {"INPUT_FOLDER": expected / "scans", "STEPS": 2, "BATCH_POINTS": 1000}
    encoder = qgis.run("pretrain", scans, OUTPUT=out / "e.safetensors")["OUTPUT"]
    options = {"TRUTH_FIELD": "true_component", "FROM": encoder, "SIMULATED": 0}
    model = qgis.run("train", scans | options, OUTPUT=out / "m.safetensors")["OUTPUT"]
    assert len(silvapoint.segment(tree, model=model).component) == len(tree)
    (out / "set").mkdir()
    np.savetxt(out / "set/1.txt", np.c_[tree.xyz, tree.fields["true_component"]], "%.3f")
    done = qgis.attempt("benchmark", {"PRESET": 0, "DATA": out / "set"})
    assert done.returncode == 0 and "points2SBL" in done.stdout


def test_a_stale_sidecar_gives_a_fresh_name(qgis, expected, out):
    for name in ("l.laz", "l.copc.laz"):
        (out / name).write_text("earlier")
    done = qgis.run("segment", INPUT=expected / "scans/tree 1.laz", OUTPUT=out / "l.laz")
    assert Path(done["OUTPUT"]).name == "l_2.laz" and (out / "l.copc.laz").read_text() == "earlier"


def test_an_error_names_the_control_as_the_dialog_does(qgis, labels, out):
    failed = qgis.attempt("speciestrain", labels | {"OUTPUT": out / "m.safetensors"})
    assert failed.returncode and "Give 'Lidar', 'Imagery' or both." in failed.stdout + failed.stderr
    assert "Traceback" not in failed.stdout + failed.stderr and not list(out.iterdir())


def test_the_three_models(qgis, landscape, tiles, labels, expected, out):
    reference = {"REFERENCE": landscape / "simulated_reference.gpkg", "REFERENCE_FIELD": "species"}
    results = {
        "train:Model": out / "m.safetensors",
        "classify:Species map": out / "a.gpkg",
        "assess:Assessment": out / "a.html",
    }
    qgis.run("Train, classify and assess", tiles | labels | reference | results)
    assert (
        same_features(out / "a.gpkg", expected / "map.gpkg")
        and figures(out / "a.html")["patches"] == 24
    )
    results = {
        "classify:Species map": out / "b.gpkg",
        "summarise:Stands by species": out / "s.gpkg",
    }
    inputs = {"MODEL": out / "m.safetensors", "STANDS": landscape / "simulated_stands.gpkg"}
    qgis.run("Classify tiles and summarise by stand", tiles | inputs | results)
    assert same_features(out / "s.gpkg", expected / "stands.gpkg")
    results = {"segment:Labelled clouds": out / "labelled", "segment:Display copies": out / "shown"}
    qgis.run("Segment a folder of scans", results, INPUT=expected / "scans")
    assert same_labels(out / "labelled/tree 1.laz", expected / "labelled.laz")
    assert (out / "shown/tree 1.copc.laz").exists()


def test_a_missing_tile_fails_warnings_show_and_a_users_file_needs_overwrite(
    qgis, tiles, expected, out
):
    lidar = shutil.copytree(tiles["LIDAR"], out / "lidar")
    (lidar / "bad.laz").write_text("LASFxx")
    values = tiles | {"MODEL": expected / "model.safetensors", "OUTPUT": out / "map.gpkg"}
    failed = qgis.attempt("speciesclassify", values | {"LIDAR": lidar})
    assert failed.returncode and "skipped: bad.laz" in failed.stdout + failed.stderr

    (out / "map_species.tif").write_text("mine")
    refused = qgis.attempt("speciesclassify", values)
    assert refused.returncode and "set 'Overwrite'" in refused.stdout + refused.stderr
    assert (out / "map_species.tif").read_text() == "mine"
    qgis.run("speciesclassify", values, OVERWRITE=1)
    assert (out / "map_species.tif").read_bytes()[:2] == b"II"

    done = qgis.attempt("fuelsfolder", {"INPUT": expected / "scans", "OUTPUT": out / "fuels"})
    log = json.loads(done.stdout[done.stdout.index("{") :])["log"]
    assert "tree 1.laz: Lidar cannot weigh litter. Set 'Litter load'" in str(log["warning"])


def test_inside_qgis(qgis, landscape, expected):
    """Last on the path, this environment lends QGIS its pytest and none of its other packages."""
    launch = "import sys; sys.path.append(sys.argv.pop(1)); import pytest; sys.exit(pytest.main())"
    options = "-q", "-c", "/dev/null", "-p", "pytest_qgis.plugin", "-p", "no:cacheprovider"
    arguments = *options, "--confcutdir", HERE / "inside", HERE / "inside"
    variables = {
        "LANDSCAPE": str(landscape),
        "EXPECTED": str(expected),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    done = qgis.start(
        "python3", "-B", "-c", launch, sysconfig.get_path("purelib"), *arguments, **variables
    )
    assert done.returncode == 0 and " passed" in done.stdout, (
        done.stdout[-6000:] + done.stderr[-2000:]
    )
