"""The tools, options, attributes, columns and files that the manual of release 0.2.0 names."""

import csv
import inspect
import json

import geopandas as gpd
import pandas as pd
import pytest
from manual import FOLDER

import silvapoint
from silvapoint.tools import TOOLS, cli

with (FOLDER / "options-0.2.0.csv").open(encoding="utf-8") as file:
    OPTIONS = list(csv.DictReader(file))
TOOL_NAMES = sorted({row["tool"] for row in OPTIONS})
CHANGED_DEFAULTS = {"memory": ""}  # on purpose; it was 3 GiB


def options_of(tool):
    return [row for row in OPTIONS if row["tool"] == tool]


def keyword_of(row):
    """The name in Python: that of the long flag, or of the command's arguments."""
    flags = row["flags"].removeprefix("-o ").split()
    keyword = flags[0].strip("-.").lower().replace("-", "_")
    return "from_" if keyword == "from" else keyword


def default_text(parameter):
    if parameter.required or parameter.command_required:
        return "required"
    default = parameter.command_default or parameter.default
    if isinstance(default, bool):
        return "on" if default else "off"
    return "" if default is None else str(default)


def assert_has(names, expected):
    assert set(expected.split()) - set(names) == set()


def files_in(folder):
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*")]


@pytest.mark.parametrize("tool", TOOL_NAMES)
def test_a_command_keeps_its_flags(tool):
    command = cli.commands
    for word in tool.split():
        command = command.commands[word]
    flags = [flag for option in command.params for flag in option.opts + option.secondary_opts]
    assert_has(flags, "--progress --no-progress")
    for row in options_of(tool):
        assert_has(flags, row["flags"].lower().removesuffix("..."))


@pytest.mark.parametrize("tool", TOOL_NAMES)
def test_a_function_keeps_its_keywords(tool):
    keywords = inspect.signature(getattr(silvapoint, tool.replace(" ", "_"))).parameters
    assert_has(keywords, " ".join(["progress", *map(keyword_of, options_of(tool))]))


@pytest.mark.parametrize("tool", TOOL_NAMES)
def test_a_tool_keeps_its_defaults_choices_and_ranges(tool):
    declared = {parameter.name: parameter for parameter in TOOLS[tool.replace(" ", "_")].parameters}
    for row in options_of(tool):
        parameter = declared.pop(keyword_of(row))
        assert default_text(parameter) == CHANGED_DEFAULTS.get(parameter.name, row["default"]), row
        # QGIS gives a choice by its number, so new ones must come last.
        choices = row["choices"].split()
        assert list(parameter.choices[: len(choices)]) == choices, row
        if row["lowest"]:
            parameter.checked(row["lowest"])
            parameter.checked(row["highest"])
    assert "required" not in map(default_text, declared.values()), "a new option is required"


def test_a_simulation_has_its_cloud_and_trees(example_inputs):
    result = example_inputs.plot
    assert_has(result.cloud.fields, "true_component true_fuel_class true_tree_id scan_id")
    assert result.cloud.scanners.shape == (2, 3)
    assert len(result.trees) >= result.cloud.fields["true_tree_id"].max() > 0


def test_a_segmentation_has_its_fields(example_inputs, tmp_path):
    result = silvapoint.segment(example_inputs.plot.cloud, tmp_path / "a.laz", add_height=True)
    fields = silvapoint.read_cloud(tmp_path / "a.laz").fields
    types = {"component": "int8", "wood_prob": "float32", "height_above_ground": "float32"}
    assert {name: fields[name].dtype.name for name in types} == types
    assert (result.component == fields["component"]).all()
    assert (result.wood_prob == fields["wood_prob"]).all()


def test_an_evaluation_has_the_figures_of_its_report(example_inputs, tmp_path):
    labelled, groups = example_inputs.path("labelled"), example_inputs.path("table.csv")
    result = silvapoint.evaluate(labelled, "wood", tmp_path / "report.html", groups=groups)
    report = json.loads((tmp_path / "report.json").read_bytes())
    assert_has(report, "overall files groups by_height made_by")
    assert result.overall.miou == report["overall"]["miou"]
    assert list(result.files.scores) == list(report["files"]["scores"]) == [*example_inputs.trees]
    assert list(result.files.spread) == list(report["files"]["spread"])
    assert list(result.groups) == list(report["groups"]) == ["site", "species"]
    assert len(result.by_height) == len(report["by_height"]) == 10


def test_tree_volumes_have_their_attributes_columns_and_files(example_inputs, tmp_path):
    result = silvapoint.qsm(example_inputs.path("plot.laz"), tmp_path, wood_density=500)
    columns = """tree_id status reason x y z height_m dbh_m crown_base_m crown_area_m2 volume_m3
        stem_volume_m3 branch_volume_m3 volume_over_7cm_m3 volume_over_10cm_m3 volume_sd_m3
        seen_share biomass_kg cut_by_edge"""
    assert_has(result.trees, columns)
    assert_has(pd.read_csv(tmp_path / "trees.csv"), columns)
    assert_has(result.plot, " ".join(pd.read_csv(tmp_path / "plot.csv")))
    assert len(pd.DataFrame(result.cylinders[1])) == len(
        pd.read_csv(tmp_path / "cylinders/tree_1.csv")
    )
    assert (
        result.tree_id == silvapoint.read_cloud(tmp_path / "points.laz").fields["tree_id"]
    ).all()
    assert_has(
        files_in(tmp_path),
        "trees.gpkg crowns.gpkg taper.csv cylinders/tree_1.txt meshes/tree_1.ply report.html",
    )
    assert json.loads((tmp_path / "silvapoint.json").read_bytes())["finished"] is True


def test_plot_fuels_have_their_attributes_and_files(example_inputs, tmp_path):
    result = silvapoint.fuels(example_inputs.path("plot.laz"), tmp_path)
    points = silvapoint.read_cloud(tmp_path / "points.laz")
    assert (result.fuel_class == points.fields["fuel_class"]).all()
    assert_has(result.metrics.plot, " ".join(pd.read_csv(tmp_path / "plot.csv")))
    assert result.metrics.maps["canopy_bulk_density_kg_m3"].ndim == 2
    assert_has(
        files_in(tmp_path),
        """fuels.csv profile.csv rasters/terrain.tif voxels.nc fds/fuels.fds quicfire/grid.txt
        quicfire/treesrhof.dat quicfire/treesmoist.dat quicfire/treesfueldepth.dat
        quicfire/treesss.dat quicfire/topo.dat""",
    )


@pytest.mark.slow
def test_species_maps_have_their_columns(example_inputs, landscape, tmp_path):
    model, tiles, ortho = map(example_inputs.path, ["model.safetensors", "tiles", "ortho"])
    species_map, stands = tmp_path / "map.gpkg", tmp_path / "stands.gpkg"
    mapped = silvapoint.species_classify(
        model=model, lidar=tiles, imagery=ortho, output=species_map
    )
    assert isinstance(mapped.features, gpd.GeoDataFrame)
    assert_has(mapped.features, "species confidence runner_up status reason p_Beech")
    silvapoint.species_summarise(
        map=species_map, stands=landscape / "simulated_stands.gpkg", output=stands
    )
    assert_has(gpd.read_file(stands), "species share confidence coverage ha_Beech")
