"""Write labelled patches as a data set in PureForest's layout."""

import io
import zipfile
from contextlib import ExitStack
from pathlib import Path

import geopandas as gpd
import laspy
import numpy as np
import pyproj
import rasterio
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.io.geopackage import write_geopackage
from silvapoint.io.mosaic import Grid
from silvapoint.io.table_writer import write_csv
from silvapoint.jobs import provenance
from silvapoint.progress import Progress
from silvapoint.species.data.labelled import LabelledPatches
from silvapoint.species.data.samples import (
    BANDS,
    PatchImage,
    PatchSample,
    ReadSettings,
    unpack_echoes,
)
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.features.observations import rejection_of
from silvapoint.species.maps.layers import class_fields
from silvapoint.species.maps.style import qgis_style, species_colours
from silvapoint.species.models.splits import SPLITS, stratified_group_split, within_cap
from silvapoint.species.pureforest.archives import DICTIONARY, PATCHES, SOURCES


def _bytes_of(values: np.ndarray) -> np.ndarray:
    return np.round(np.nan_to_num(values).clip(0, 1) * 255).astype(np.uint8)


def _laz(sample: PatchSample, corner: tuple[float, float], crs: pyproj.CRS) -> bytes:
    assert sample.returns is not None
    points = sample.returns.points
    order = np.lexsort((points["x"], points["y"] // 1))  # neighbours compress well
    points = points[order]
    header = laspy.LasHeader(version="1.4", point_format=8)
    header.offsets, header.scales = np.floor([*corner, 0]), np.full(3, 0.001)
    header.add_crs(crs)
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(points), header=header))
    las.xyz = np.column_stack([points[axis] for axis in "xyz"]) + np.array([*corner, 0])
    las.intensity, las.classification = points["intensity"], points["classification"]
    las.return_number, las.number_of_returns = unpack_echoes(points)
    if sample.image:
        for band, values in zip(BANDS, _bytes_of(sample.colours()[order]).T, strict=True):
            las[band] = values.astype(np.uint16) * 256  # as IGN's tools scale them
    stream = io.BytesIO()
    las.write(stream, do_compress=True)
    return stream.getvalue()


def _tiff(image: PatchImage, patch: shapely.Geometry, bands: list[str], crs: pyproj.CRS) -> bytes:
    grid = Grid.over(patch.bounds, image.pixel_size)
    layout = {"width": grid.columns, "height": grid.rows, "count": 4, "dtype": "uint8"}
    options = {"compress": "DEFLATE", "predictor": 2, "photometric": "MINISBLACK"}
    with rasterio.MemoryFile() as memory:
        with memory.open(
            "GTiff", crs=crs.to_wkt(), transform=grid.transform, **layout, **options
        ) as file:
            file.write(_bytes_of(image.pixels) * image.valid)
            file.descriptions = [band if band in bands else "none" for band in BANDS]
        return memory.read()


def export_dataset(
    folder: Path,
    survey: AirborneSurvey,
    labelled: LabelledPatches,
    cap: int,
    seed: int,
    progress: Progress,
) -> gpd.GeoDataFrame:
    """Split, cap and write the patches that have data and canopy. Returns their table."""
    if (groups := len(set(labelled.groups))) < len(SPLITS):
        raise SilvapointError(
            f"Three splits need three polygons or groups, and there are {groups}."
        )
    split = np.array(list(SPLITS))[
        stratified_group_split(labelled.labels, labelled.groups, list(SPLITS.values()), seed)
    ]
    kept = within_cap(labelled.polygon_ids, cap, seed) | (split == "test")
    labelled, split = labelled.subset(kept), split[kept]
    stems = class_fields("", labelled.classes)
    names = [
        f"{stems[label]}-C{label}-{polygon_id}_{row}"
        for row, (label, polygon_id) in enumerate(
            zip(labelled.labels, labelled.polygon_ids, strict=True)
        )
    ]
    imagery = survey.imagery
    read_settings = ReadSettings(
        bool(survey.lidar), imagery.bands if imagery else [], imagery.pixel_size if imagery else 0
    )

    (folder / "data").mkdir()
    written = np.zeros(len(names), bool)
    with ExitStack() as stack:
        archives: dict[str, zipfile.ZipFile] = {}
        for row, sample in survey.map(
            lambda sample: sample, labelled.patches, read_settings, progress
        ):
            if rejection_of(sample):
                continue
            written[row], patch, files = True, labelled.patches[row], {}
            if sample.returns:
                files["lidar"] = _laz(sample, patch.bounds[:2], survey.crs)
            if sample.image:
                files["imagery"] = _tiff(sample.image, patch, read_settings.bands, survey.crs)
            for source, content in files.items():
                name = f"data/{source}-{stems[labelled.labels[row]]}.zip"
                if name not in archives:
                    archives[name] = stack.enter_context(zipfile.ZipFile(folder / name, "w"))
                member = f"{source}/{split[row]}/{split[row].upper()}-{names[row]}{SOURCES[source]}"
                archives[name].writestr(member, content)
    if not written.any():
        raise SilvapointError("No labelled patch has both data and a canopy.")

    columns = {
        "patch_id": np.array(names),
        "split": split,
        "class_index": labelled.labels,
        "class_name": np.array(labelled.classes)[labelled.labels],
        "annotation_id": labelled.polygon_ids,
        "bdforetv2_id": labelled.groups,
    }
    columns = {name: values[written] for name, values in columns.items()}
    classes = {"class_index": np.arange(len(stems)), "class_name_en": np.array(labelled.classes)}
    (folder / "metadata").mkdir()
    for name, contents in ((f"{PATCHES}.csv", columns), (DICTIONARY, classes)):
        with (folder / "metadata" / name).open("wb") as stream:
            write_csv(stream, contents)
    table = gpd.GeoDataFrame(columns, geometry=labelled.patches[written], crs=survey.crs)
    style = qgis_style(species_colours(labelled.classes), "class_name")
    write_geopackage(
        folder / "metadata" / f"{PATCHES}.gpkg",
        "patches",
        table,
        style,
        made_by=provenance.as_text(),
    )
    return table
