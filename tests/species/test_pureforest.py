"""On generated archives in PureForest's layout. Nothing here is a score on the real data set."""

import io
import shutil
import struct
import tracemalloc
import zipfile

import huggingface_hub
import laspy
import numpy as np
import pytest
import rasterio
import safetensors.numpy

from silvapoint import SilvapointError, species_dataset, species_pureforest
from silvapoint.io.table_writer import write_table
from silvapoint.species.data.samples import ReadSettings
from silvapoint.species.features.network_inputs import network_input
from silvapoint.species.models.methods import METHODS
from silvapoint.species.pureforest import benchmark
from silvapoint.species.pureforest.archives import (
    DICTIONARY,
    LARGEST_PATCH,
    PATCHES,
    ArchivedPatch,
    open_archives,
)
from silvapoint.species.pureforest.paper import CLASSES

LATIN = {
    "Beech-C0": "Fagus_sylvatica-C2",
    "Scots_pine-C1": "Pinus_nigra_laricio-C7",
    "Spruce-C2": "Picea_abies-C10",
}


@pytest.fixture(scope="module")
def exported(sources, labels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    return folder, species_dataset(
        **sources, **labels, patch_size=20, cap=6, output=folder
    ).features


@pytest.fixture(scope="module")
def published(exported, tmp_path_factory):
    """The export under the published names and class numbers, without metadata."""
    folder = tmp_path_factory.mktemp("published") / "data"
    folder.mkdir()
    for ours, theirs in LATIN.items():
        for source in ("lidar", "imagery"):
            with (
                zipfile.ZipFile(exported[0] / f"data/{source}-{ours.split('-')[0]}.zip") as old,
                zipfile.ZipFile(folder / f"{source}-{theirs.split('-')[0]}.zip", "w") as new,
            ):
                for name in old.namelist():
                    new.writestr(name.replace(ours, theirs), old.read(name))
    return folder.parent


def test_the_export_is_split_by_polygon_capped_and_coloured(exported):
    folder, table = exported
    polygons = table.groupby("annotation_id")
    assert (polygons.split.nunique() == 1).all() and set(table.split) == {"train", "val", "test"}
    assert (polygons.size() == np.where(polygons.split.first() == "test", 25, 6)).all()
    patch = table[table.class_name == "Beech"].iloc[0]
    stem = f"{patch.split}/{patch.split.upper()}-{patch.patch_id}"
    with zipfile.ZipFile(folder / "data/lidar-Beech.zip") as archive:
        las = laspy.read(io.BytesIO(archive.read(f"lidar/{stem}.laz")))
    with rasterio.open(f"zip://{folder}/data/imagery-Beech.zip!imagery/{stem}.tiff") as image:
        assert tuple(image.bounds) == patch.geometry.bounds and las.point_format.id == 8
        inner = (las.xyz[:, :2] % 0.5 > 0.005).all(axis=1)
        pixels = np.array(list(image.sample(las.xyz[inner, :2])))
    assert (np.column_stack([las.nir, las.red, las.green, las.blue])[inner] // 256 == pixels).all()


def test_the_official_codes_two_defects_are_not_copied(published):
    archives, entries = open_archives(published, ["lidar"])
    sample = entries[0].sample(ReadSettings(True, [], 0.2))
    for archive in archives:
        archive.close()
    sample.returns.points["intensity"] = np.where(
        np.arange(len(sample.returns.points)) % 99, 900, 950
    )
    prepared = network_input(sample, METHODS["randla"])
    assert len(np.unique(prepared.xyz[:, 1])) > 500 and prepared.features[:, 0].max() == 3


def test_its_table_and_model_and_a_second_run_that_reads_nothing(
    published, classify, tmp_path, monkeypatch
):
    arguments = {"data": published, "output": tmp_path / "model.safetensors"}
    outcome = species_pureforest(**arguments)
    assert list(outcome.accuracy.classes) == list(CLASSES)
    assert all(text in str(outcome) for text in ("80.3", "55.1", "Ours", "cannot be compared"))
    assert outcome.accuracy.overall.overall_accuracy > 0.6
    assert outcome.comparison.miou["Ours, descriptors"] == outcome.accuracy.overall.miou
    assert set(classify(arguments["output"]).features.species.dropna()) == {
        "Beech",
        "Black pine",
        "Spruce",
    }
    monkeypatch.setattr(benchmark, "_describe", None)
    assert species_pureforest(**arguments).accuracy == outcome.accuracy


def test_an_export_keeps_its_own_class_names(exported, tmp_path):
    outcome = species_pureforest(
        data=exported[0], sources="imagery", output=tmp_path / "m.safetensors"
    )
    assert list(outcome.accuracy.classes) == ["Beech", "Scots pine", "Spruce"]


def test_metadata_with_accents_are_read_back(tmp_path):
    names, patches = ["Chêne", "=Hêtre", "NA"], [f"Chêne-C0-{k}_1" for k in range(3)]
    (tmp_path / "metadata").mkdir()
    for name, columns in {
        DICTIONARY: {"class_index": np.arange(3), "class_name_en": np.array(names)},
        f"{PATCHES}.csv": {"patch_id": np.array(patches), "bdforetv2_id": np.array([5, 4, 5])},
    }.items():
        write_table(tmp_path / "metadata" / name, columns)
    entries = [ArchivedPatch(patch, "train", 0) for patch in patches]
    assert benchmark._classes(tmp_path, entries) == names
    assert benchmark._forests(tmp_path, entries).tolist() == [1, 0, 1]


@pytest.mark.parametrize(("source", "suffix"), [("lidar", "laz"), ("imagery", "tiff")])
def test_a_huge_member_is_not_unpacked_whatever_size_it_declares(source, suffix, tmp_path):
    path = tmp_path / f"{source}-Oak.zip"
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(f"TRAIN-Oak-C0-1_1.{suffix}", "w") as member,
    ):
        for _ in range(LARGEST_PATCH // 10**7 + 1):
            member.write(bytes(10**7))
    with pytest.raises(SilvapointError, match="260 MB, and the limit for a patch is 250 MB"):
        open_archives(tmp_path, [source])

    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, 1000)
    path.write_bytes(content)
    [archive], [entry] = open_archives(tmp_path, [source])
    tracemalloc.start()
    with archive, pytest.raises(SilvapointError, match="damaged"):
        entry.sample(ReadSettings(source == "lidar", ["red"] if source == "imagery" else [], 0.2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_a_small_member_that_decodes_to_a_huge_patch_is_refused(published, tmp_path):
    with zipfile.ZipFile(next(published.glob("data/lidar-*"))) as archive:
        cloud = bytearray(archive.read(archive.namelist()[0]))
    struct.pack_into("<Q", cloud, 247, 10**8)
    place = {"transform": rasterio.Affine.scale(0.2), "tiled": True, "sparse_ok": True}
    rasterio.open(tmp_path / "a.tif", "w", "GTiff", 9000, 9000, 4, dtype="uint8", **place).close()
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        archive.writestr("lidar", cloud)
        archive.write(tmp_path / "a.tif", "imagery")
        entry = ArchivedPatch(
            "a", "train", 0, {name: (archive, name) for name in ("lidar", "imagery")}
        )
        for read_settings in (ReadSettings(True, [], 0.2), ReadSettings(False, ["red"], 0.2)):
            with pytest.raises(SilvapointError, match="limit for a patch"):
                entry.sample(read_settings)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["randla", "resnet"])
def test_an_interrupted_network_ends_as_an_uninterrupted_one(method, published, imagenet, tmp_path):
    stages = []

    def run(name, progress):
        output = tmp_path / name / "model.safetensors"
        options = {"method": method, "epochs": 2, "imagenet": imagenet, "progress": progress}
        species_pureforest(data=published, output=output, **options)
        return safetensors.numpy.load_file(output)

    def interrupt(share, stage):
        if stage == "Epoch 2":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("broken", interrupt)
    resumed, straight = (
        run("broken", lambda _, stage: stages.append(stage)),
        run("whole", lambda *_: None),
    )
    assert "Epoch 2" in stages and "Epoch 1" not in stages
    assert all(np.allclose(resumed[name], straight[name], atol=1e-5) for name in straight)


def test_a_broken_download_goes_on_and_takes_only_what_it_needs(published, tmp_path, monkeypatch):
    names, failures = [f"data/{path.name}" for path in published.glob("data/*")], [OSError()]

    def fetch(repository, name, repo_type, local_dir):
        if failures:
            raise failures.pop()
        (local_dir / "data").mkdir(parents=True, exist_ok=True)
        shutil.copy(published / name, local_dir / name)

    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: names)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fetch)
    arguments = {"sources": "lidar", "output": tmp_path / "model.safetensors"}
    with pytest.raises(SilvapointError, match="Run the same command again"):
        species_pureforest(**arguments)
    assert species_pureforest(**arguments).accuracy.overall.coverage > 0.5
    assert {path.name[:5] for path in tmp_path.glob("pureforest-work/data/*")} == {"lidar"}
