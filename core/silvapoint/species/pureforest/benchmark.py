"""The PureForest benchmark (Gaydon and Roche 2025), on its official split."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from silvapoint.bridge import VERSION
from silvapoint.errors import SilvapointError
from silvapoint.io.files import atomic_write, reading
from silvapoint.io.table_headings import Column
from silvapoint.io.tables import read_table
from silvapoint.progress import Progress, portion
from silvapoint.species.data.labelled import LabelledPatches
from silvapoint.species.data.samples import BANDS, ReadSettings
from silvapoint.species.features.network_inputs import NetworkInput, network_input
from silvapoint.species.features.observations import PatchObservation, PatchStatus, observe
from silvapoint.species.models.fitting import SpeciesTrainer
from silvapoint.species.models.methods import METHODS
from silvapoint.species.options import FitOptions
from silvapoint.species.pureforest.archives import PATCHES, SOURCES, ArchivedPatch, open_archives
from silvapoint.species.pureforest.paper import CLASSES
from silvapoint.species.training import (
    DEFAULT_PIXEL_SIZE,
    EvaluatedModel,
    FittedFold,
    held_out_accuracy,
    read_settings_for,
)
from silvapoint_models.parallel import core_count

REPOSITORY = "IGNF/PureForest"
_PATCHES_PER_CACHE_FILE = 1000
_PROBED_PATCHES, _PROBED_RETURNS = 15, 100  # read to find a data set's patch size and bands


def download(folder: Path, sources: list[str], progress: Progress) -> None:
    """Fetch what is missing of ``sources``; the hub's client resumes partial downloads."""
    import huggingface_hub

    wanted = ("metadata/", *(f"data/{source}-" for source in sources))
    try:
        names = [
            name
            for name in huggingface_hub.list_repo_files(REPOSITORY, repo_type="dataset")
            if name.startswith(wanted)
        ]
    except Exception as error:  # the client raises those of its transports too
        raise _unreachable(error) from error
    for done, name in enumerate(names):
        progress(done / len(names), f"Downloading {name}")
        try:
            huggingface_hub.hf_hub_download(REPOSITORY, name, repo_type="dataset", local_dir=folder)
        except Exception as error:
            raise _unreachable(error) from error


def _unreachable(error: Exception) -> SilvapointError:
    cause = getattr(error, "strerror", None) or type(error).__name__
    return SilvapointError(
        f"Cannot download {REPOSITORY} from the Hugging Face hub ({cause}). Run the same command "
        "again to resume, or set 'data' to a folder that has the data set."
    )


def _metadata(path: Path, key: str, *others: str) -> dict[str, dict[str, str]]:
    """Those of the columns ``others`` that a table has, each as its text by the column ``key``."""
    key_column, *columns = (Column(name, name) for name in (key, *others))
    table = read_table(path, [key_column], f"a column '{key}'")
    keys = table.text(key_column)
    return {
        column.name: dict(zip(keys, table.text(column), strict=True))
        for column in columns
        if table.has(column)
    }


def _classes(folder: Path, entries: Sequence[ArchivedPatch]) -> list[str]:
    """The paper's names, unless the folder's dictionary has other classes."""
    names, count = list(CLASSES), max(entry.label for entry in entries) + 1
    for path in folder.glob("metadata/*dictionnary.csv"):
        columns = _metadata(path, "class_index", "class_name_en", "species_name_latin")
        if "species_name_latin" not in columns:
            given = columns.get("class_name_en", {})
            names = [
                given.get(str(label)) or f"C{label}" for label in range(max(count, len(given)))
            ]
    return names + [f"C{label}" for label in range(len(names), count)]


def _forests(folder: Path, entries: Sequence[ArchivedPatch]) -> np.ndarray:
    """Each patch's forest where the metadata give it, and else the first number of its name."""
    path = folder / "metadata" / f"{PATCHES}.csv"
    columns = _metadata(path, "patch_id", "bdforetv2_id") if path.exists() else {}
    known = columns.get("bdforetv2_id", {})
    names = [
        known.get(entry.patch_id)
        or f"{entry.label}-{entry.patch_id.rpartition('-')[2].partition('_')[0]}"
        for entry in entries
    ]
    return np.unique(names, return_inverse=True)[1]


def _probe_read_settings(method: str, entries: Sequence[ArchivedPatch]) -> ReadSettings:
    """Sizes and bands are taken from a few patches, since exported data sets vary in them."""
    sources = {source for entry in entries for source in entry.members}
    all_bands = list(BANDS) if "imagery" in sources else []
    trial = ReadSettings(
        "lidar" in sources, all_bands, DEFAULT_PIXEL_SIZE, max_returns=_PROBED_RETURNS
    )
    if lacking := [entry.patch_id for entry in entries if len(entry.members) < len(sources)]:
        raise SilvapointError(
            f"{len(lacking):,} patches, such as {lacking[0]}, have only lidar or only imagery. "
            "Add the missing archive."
        )
    samples = []
    for entry in entries[:: 1 + len(entries) // _PROBED_PATCHES]:
        try:
            samples.append(entry.sample(trial))
        except SilvapointError:
            continue  # it is listed later
    samples = samples or [entries[0].sample(trial)]
    side, image = float(np.median([sample.size for sample in samples])), samples[0].image
    bands = [
        band
        for index, band in enumerate(BANDS)
        if any(
            sample.image and not np.isnan(sample.image.pixels[index]).all() for sample in samples
        )
    ]
    read_settings = read_settings_for(
        method,
        trial.lidar,
        bands,
        round(image.pixel_size, 3) if image else DEFAULT_PIXEL_SIZE,
        side,
    )
    return replace(read_settings, surroundings=False)


def _cache_key(entries: Sequence[ArchivedPatch], *settings: object) -> str:
    """A name for work that is valid as long as these patches and settings stay the same."""
    content = [
        (name, zipped.getinfo(name).CRC)
        for entry in entries
        for zipped, name in entry.members.values()
    ]
    return hashlib.sha256(repr((VERSION, content, settings)).encode()).hexdigest()[:16]


def _describe(
    entries: Sequence[ArchivedPatch], read_settings: ReadSettings, path: Path, progress: Progress
) -> None:
    def observe_entry(entry: ArchivedPatch) -> tuple[PatchObservation, tuple[float, float]]:
        try:
            sample = entry.sample(read_settings)
        except SilvapointError:
            return PatchObservation(PatchStatus.EMPTY, f"damaged: {entry.patch_id}"), (0, 0)
        return observe(sample, read_settings, user_drawn=True), sample.size

    observations: list[PatchObservation] = []
    sizes, pool = [], ThreadPoolExecutor(core_count())
    try:
        for observation, size in pool.map(observe_entry, entries):
            progress(len(observations) / len(entries), "Describing patches")
            observations.append(observation)
            sizes.append(size)
    finally:
        pool.shutdown(cancel_futures=True)
    arrays = {
        name: np.array([getattr(observation, name) for observation in observations])
        for name in ("status", "reason", "density")
    }
    for source in SOURCES:
        arrays[source] = np.array(
            [
                observation.descriptors[source]
                for observation in observations
                if source in observation.descriptors
            ]
        )
    with atomic_write(path) as scratch, scratch.open("wb") as stream:
        np.savez(stream, allow_pickle=False, size=sizes, **arrays)


def _observed(
    entries: Sequence[ArchivedPatch],
    read_settings: ReadSettings,
    method: str,
    work: Path,
    progress: Progress,
) -> Iterator[tuple[PatchObservation, np.ndarray]]:
    """Each patch's observation and size. Descriptors are kept in ``work`` for the next run."""

    def prepare(entry: ArchivedPatch) -> NetworkInput:
        return network_input(entry.sample(read_settings), METHODS[method])

    for start in range(0, len(entries), _PATCHES_PER_CACHE_FILE):
        part = entries[start : start + _PATCHES_PER_CACHE_FILE]
        path = work / f"descriptors-{_cache_key(part, asdict(read_settings))}.npz"
        if not path.exists():
            span = start / len(entries), (start + len(part)) / len(entries)
            _describe(part, read_settings, path, portion(progress, *span))
        with reading(path), np.load(path) as file:
            saved = dict(file)
        blocks = {source: iter(saved[source]) for source in SOURCES if len(saved[source])}
        for row, entry in enumerate(part):
            status, reason = PatchStatus(saved["status"][row]), str(saved["reason"][row])
            descriptors = (
                {name: next(rows) for name, rows in blocks.items()}
                if status == PatchStatus.OK
                else {}
            )
            density = float(saved["density"][row])
            yield (
                PatchObservation(status, reason, descriptors, density, partial(prepare, entry)),
                saved["size"][row],
            )


def run_benchmark(
    folder: Path, sources: list[str], options: FitOptions, work: Path, progress: Progress
) -> EvaluatedModel:
    archives, entries = open_archives(folder, sources)
    with ExitStack() as stack:
        for archive in archives:
            stack.enter_context(archive)
        split = np.array([entry.split for entry in entries])
        training, validation, test = (
            np.flatnonzero(split == name) for name in ("train", "val", "test")
        )
        if not (len(training) and len(test)):
            raise SilvapointError(f"{folder} needs both TRAIN and TEST patches.")
        read_settings = _probe_read_settings(options.method, entries)
        reading_share = 0.1 if METHODS[options.method].network else 0.9
        found = _observed(
            entries, read_settings, options.method, work, portion(progress, 0, reading_share)
        )
        observations, sizes = zip(*found, strict=True)
        labels, forests = np.array([entry.label for entry in entries]), _forests(folder, entries)
        shapes, no_fingerprints = shapely.box(0, 0, *np.transpose(sizes)), np.empty(0, np.uint32)
        patches = LabelledPatches(
            _classes(folder, entries), shapes, labels, forests, forests, None, no_fingerprints, []
        )
        checkpoint = (
            work / f"checkpoint-{_cache_key(entries, options.method, options.seed)}.safetensors"
        )
        trainer = SpeciesTrainer(
            patches, observations, read_settings, replace(options, checkpoint=checkpoint)
        )
        fit = trainer.fit(training, validation, portion(progress, reading_share, 0.98))
        progress(0.98, "Testing")
        method = f"Trained on the {len(training):,} training patches and scored on the test split."
        return EvaluatedModel(
            trainer.model(fit, training),
            held_out_accuracy(trainer, [FittedFold(training, test, fit)], method),
        )
