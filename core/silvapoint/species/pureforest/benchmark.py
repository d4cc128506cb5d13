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
from silvapoint.io.files import atomic_write
from silvapoint.io.files import reading as decoding
from silvapoint.io.table_headings import Column
from silvapoint.io.tables import read_table
from silvapoint.progress import Progress, portion
from silvapoint.reports.tables import TextTable, percent
from silvapoint.species.accuracy import Accuracy
from silvapoint.species.data.labelled import LabelledPatches
from silvapoint.species.data.samples import BANDS, Reading
from silvapoint.species.features.network_inputs import NetworkInput, network_input
from silvapoint.species.features.observations import Observation, Status, observe
from silvapoint.species.models.fitting import Learner
from silvapoint.species.models.methods import METHODS, Recipe
from silvapoint.species.pureforest.archives import PATCHES, SOURCES, Entry, open_archives
from silvapoint.species.training import Trained, held_out_accuracy, reading_for
from silvapoint_models.parallel import core_count

REPOSITORY = "IGNF/PureForest"
TEST_PATCHES = 52_935
# The classes in order, with the IoU of the lidar baseline where the paper's text gives it.
CLASSES = {
    "Deciduous oak": 0.734,
    "Evergreen oak": None,
    "Beech": 0.888,
    "Chestnut": None,
    "Black locust": None,
    "Maritime pine": None,
    "Scotch pine": None,
    "Black pine": 0.462,
    "Aleppo pine": 0.393,
    "Fir": 0.0,
    "Spruce": 0.858,
    "Larch": None,
    "Douglas": 0.365,
}
# Its TextTable III: overall accuracy, mIoU and weighted F1.
PAPER = {
    "lidar": (0.803, 0.551, 0.810),
    "lidar + colour": (0.791, 0.536, 0.796),
    "lidar + elevation": (0.836, 0.572, 0.844),
    "imagery": (0.731, 0.500, 0.746),
}
_PART = 1000  # patches whose descriptors are saved together


def download(folder: Path, sources: list[str], progress: Progress) -> None:
    """Fetch what is missing of ``sources``; the hub's client goes on with broken files."""
    import huggingface_hub as hub

    wanted = ("metadata/", *(f"data/{source}-" for source in sources))
    try:
        names = [
            n for n in hub.list_repo_files(REPOSITORY, repo_type="dataset") if n.startswith(wanted)
        ]
    except Exception as error:  # the client raises those of its transports too
        raise _unreachable(error) from error
    for done, name in enumerate(names):
        progress(done / len(names), f"Downloading {name}")
        try:
            hub.hf_hub_download(REPOSITORY, name, repo_type="dataset", local_dir=folder)
        except Exception as error:
            raise _unreachable(error) from error


def _unreachable(error: Exception) -> SilvapointError:
    cause = getattr(error, "strerror", None) or type(error).__name__
    return SilvapointError(
        f"Cannot download {REPOSITORY} from the Hugging Face hub ({cause}). Run the same command "
        "again to go on, or set 'data' to a folder that has the data set."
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


def _classes(folder: Path, entries: Sequence[Entry]) -> list[str]:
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


def _forests(folder: Path, entries: Sequence[Entry]) -> np.ndarray:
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


def _reading(method: str, entries: Sequence[Entry]) -> Reading:
    """Sizes and bands are taken from a few patches, since an exported data set has its own."""
    sources = {source for entry in entries for source in entry.members}
    trial = Reading("lidar" in sources, list(BANDS) * ("imagery" in sources), 0.2, most_returns=100)
    if lacking := [entry.patch_id for entry in entries if len(entry.members) < len(sources)]:
        raise SilvapointError(
            f"{len(lacking):,} patches, such as {lacking[0]}, have only lidar or only imagery. "
            "Add the missing archive."
        )
    samples = []
    for entry in entries[:: 1 + len(entries) // 15]:
        try:
            samples.append(entry.sample(trial))
        except SilvapointError:
            continue  # it is listed later
    samples = samples or [entries[0].sample(trial)]
    side, picture = float(np.median([own.size for own in samples])), samples[0].picture
    bands = [
        band
        for k, band in enumerate(BANDS)
        if any(s.picture and not np.isnan(s.picture.pixels[k]).all() for s in samples)
    ]
    reading = reading_for(
        method, trial.lidar, bands, round(picture.pixel_size, 3) if picture else 0.2, side
    )
    return replace(reading, surroundings=False)


def _key(entries: Sequence[Entry], *settings: object) -> str:
    """A name for work that is valid as long as these patches and settings stay the same."""
    content = [
        (name, zipped.getinfo(name).CRC) for own in entries for zipped, name in own.members.values()
    ]
    return hashlib.sha256(repr((VERSION, content, settings)).encode()).hexdigest()[:16]


def _describe(entries: Sequence[Entry], reading: Reading, path: Path, progress: Progress) -> None:
    def look(entry: Entry) -> tuple[Observation, tuple[float, float]]:
        try:
            sample = entry.sample(reading)
        except SilvapointError:
            return Observation(Status.EMPTY, f"damaged: {entry.patch_id}"), (0, 0)
        return observe(sample, reading, drawn=True), sample.size

    seen: list[Observation] = []
    sizes, pool = [], ThreadPoolExecutor(core_count())
    try:
        for observation, size in pool.map(look, entries):
            progress(len(seen) / len(entries), "Describing patches")
            seen.append(observation)
            sizes.append(size)
    finally:
        pool.shutdown(cancel_futures=True)
    arrays = {
        name: np.array([getattr(own, name) for own in seen])
        for name in ("status", "reason", "density")
    }
    for source in SOURCES:
        arrays[source] = np.array(
            [own.descriptors[source] for own in seen if source in own.descriptors]
        )
    with atomic_write(path) as scratch, scratch.open("wb") as stream:
        np.savez(stream, allow_pickle=False, size=sizes, **arrays)


def _observed(
    entries: Sequence[Entry], reading: Reading, method: str, work: Path, progress: Progress
) -> Iterator[tuple[Observation, np.ndarray]]:
    """Each patch's observation and size. Descriptors are kept in ``work`` for the next run."""

    def prepare(entry: Entry) -> NetworkInput:
        return network_input(entry.sample(reading), METHODS[method])

    for start in range(0, len(entries), _PART):
        part = entries[start : start + _PART]
        path = work / f"descriptors-{_key(part, asdict(reading))}.npz"
        if not path.exists():
            span = start / len(entries), (start + len(part)) / len(entries)
            _describe(part, reading, path, portion(progress, *span))
        with decoding(path), np.load(path) as file:
            saved = dict(file)
        blocks = {source: iter(saved[source]) for source in SOURCES if len(saved[source])}
        for row, entry in enumerate(part):
            status, reason = Status(saved["status"][row]), str(saved["reason"][row])
            own = {name: next(rows) for name, rows in blocks.items()} if status == Status.OK else {}
            density = float(saved["density"][row])
            yield (
                Observation(status, reason, own, density, partial(prepare, entry)),
                saved["size"][row],
            )


def run_benchmark(
    folder: Path, sources: list[str], recipe: Recipe, work: Path, progress: Progress
) -> Trained:
    archives, entries = open_archives(folder, sources)
    with ExitStack() as stack:
        for archive in archives:
            stack.enter_context(archive)
        split = np.array([entry.split for entry in entries])
        training, validation, test = (
            np.flatnonzero(split == own) for own in ("train", "val", "test")
        )
        if not (len(training) and len(test)):
            raise SilvapointError(f"{folder} needs both TRAIN and TEST patches.")
        reading = _reading(recipe.method, entries)
        middle = 0.1 if METHODS[recipe.method].network else 0.9
        found = _observed(entries, reading, recipe.method, work, portion(progress, 0, middle))
        observations, sizes = zip(*found, strict=True)
        labels, forests = np.array([entry.label for entry in entries]), _forests(folder, entries)
        shapes, nobody = shapely.box(0, 0, *np.transpose(sizes)), np.empty(0, np.uint32)
        patches = LabelledPatches(
            _classes(folder, entries), shapes, labels, forests, forests, None, nobody, []
        )
        checkpoint = work / f"checkpoint-{_key(entries, recipe.method, recipe.seed)}.safetensors"
        learner = Learner(patches, observations, reading, replace(recipe, checkpoint=checkpoint))
        fit = learner.fit(training, validation, portion(progress, middle, 0.98))
        progress(0.98, "Testing")
        method = f"Trained on the {len(training):,} training patches and scored on the test split."
        return Trained(
            learner.model(fit, training),
            held_out_accuracy(learner, [(training, test, fit)], method),
        )


def beside_the_paper(method: str, accuracy: Accuracy) -> tuple[list[TextTable], list[str]]:
    """The paper's figures next to ours, and a note if they are not of the same patches."""
    overall = accuracy.overall
    ours = {f"Ours, {method}": (overall.overall_accuracy, overall.miou, overall.weighted_f1)}
    rows = {f"Paper, {name}": figures for name, figures in PAPER.items()} | ours
    iou = {name: own.iou for name, own in accuracy.classes.items()}
    tables = [
        TextTable(
            "PureForest (%)",
            ["Method", "OA", "mIoU", "Weighted F1"],
            [[name, *percent(figures)] for name, figures in rows.items()],
        ),
        TextTable(
            "IoU per class (%)",
            ["Class", "Paper, lidar", "Ours"],
            [[name, *percent([CLASSES.get(name), iou.get(name)])] for name in CLASSES | iou],
        ),
    ]
    note = (
        f"This test split has {overall.patches:,} patches and PureForest's has {TEST_PATCHES:,}, "
        "so the figures cannot be compared with the paper's."
    )
    return tables, [note] * (overall.patches != TEST_PATCHES)
