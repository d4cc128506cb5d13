"""What ``qsm`` and ``fuels`` share: a scan that is labelled and thinned, and folders of results."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io import WRITABLE, Cloud, check_writable, read_cloud, write_cloud
from silvapoint.io.files import concerning
from silvapoint.io.results import protect_folder, results_folder
from silvapoint.io.units import metres_per_unit
from silvapoint.labels import Component
from silvapoint.progress import Progress, portion
from silvapoint.tools.batches import each_file, stem_of
from silvapoint.tools.declaration import Parameter
from silvapoint.tools.inputs import Clouds, PathLike, cloud_files, in_memory

if TYPE_CHECKING:
    from silvapoint.trees.thinning import Thinned
    from silvapoint.woodleaf.labelling import Labeller

Columns = dict[str, np.ndarray]
ResultFolder = Annotated[
    PathLike | None,
    Parameter(
        "output",
        "Output folder",
        "Earlier results in it are replaced. Several scans each get a folder inside it.",
        suffix="/",
        command_required=True,
    ),
]
LabelField = Annotated[
    str,
    Parameter(
        "text",
        "Label field",
        "Labels to use: 0 leaf, 1 wood, 2 ground. A scan without 'component' is segmented.",
        advanced=True,
    ),
]
PointFormat = Annotated[
    str,
    Parameter(
        "choice",
        "Point format",
        "Format of the labelled cloud.",
        choices=tuple(suffix[1:] for suffix in WRITABLE),
        advanced=True,
    ),
]


@dataclass(frozen=True)
class Scan:
    """A cloud with its components, and the ``cell`` (N,) of ``thinned`` for each point, or -1."""

    cloud: Cloud
    scale: np.ndarray  # (3,) metres per unit
    thinned: "Thinned"
    cell: np.ndarray

    def per_point(self, values: np.ndarray, otherwise: int) -> np.ndarray:
        return np.append(values, values.dtype.type(otherwise))[self.cell]

    def tally(self) -> tuple[np.ndarray, np.ndarray]:
        """The points (M,) in each cell, and the share of them that is expected to be wood."""
        count, wood = np.zeros((2, len(self.thinned) + 1), np.float32)
        is_wood = np.append(self.thinned.component == Component.WOOD, False)
        for cloud, cell in self.pieces():
            chance = cloud.get("wood_prob")
            chance = is_wood[cell] if chance is None else np.clip(np.nan_to_num(chance), 0, 1)
            # Where a label was corrected, it counts and the model's doubt does not.
            chance = np.where((chance > 0.5) == is_wood[cell], chance, is_wood[cell])
            np.add.at(count, cell, np.float32(1))
            np.add.at(wood, cell, chance.astype(np.float32))
        return count[:-1], wood[:-1] / np.maximum(count[:-1], 1)

    def pieces(self) -> Iterator[tuple[Cloud, np.ndarray]]:
        yield self.cloud, self.cell

    def write(self, path: Path, fields: Mapping[str, tuple[np.ndarray, int]]) -> None:
        """The cloud with ``fields``: a value per cell, and one for the points without a cell."""
        write_cloud(
            path, with_results(self.cloud, {n: self.per_point(*f) for n, f in fields.items()})
        )


def with_results(cloud: Cloud, results: Mapping[str, np.ndarray]) -> Cloud:
    """``cloud`` with ``results``. Fields of those names that it had are kept as NAME_source."""
    kept = {}
    for name in results:
        earlier, spare = cloud.get(name), name + "_source"
        while cloud.get(spare) is not None:
            spare += "_"
        if earlier is not None and not np.array_equal(earlier, results[name]):
            kept[spare] = earlier
    return cloud.with_fields({**results, **kept})


@dataclass(frozen=True)
class ScanReader:
    labeller: "Labeller"
    label_field: str | None  # None to ignore any labels
    point_format: str

    @staticmethod
    def of(
        model: PathLike | None,
        device: str,
        units: tuple[str, str],
        label_field: str,
        point_format: str,
    ) -> "ScanReader":
        """Without a ``model``, all but the ground is wood."""
        from silvapoint.learning.device import choose_device
        from silvapoint.learning.model_file import load_model
        from silvapoint.woodleaf.labelling import Labeller
        from silvapoint.woodleaf.prediction import Predictor
        from silvapoint.woodleaf.segmentation import Settings

        predictor = Predictor(load_model(str(model)), choose_device(device)) if model else None
        labeller = Labeller(Settings(predictor), True, units)
        return ScanReader(labeller, label_field if model else None, point_format)

    def points_name(self, cloud: Cloud) -> Path:
        """LAS cannot hold a point without a position, and none is ever dropped."""
        placed = cloud.las is not None or np.isfinite(cloud.xyz).all()
        return Path(
            "points." + (self.point_format if placed or "la" not in self.point_format else "ply")
        )

    def _labelled(self, cloud: Cloud, progress: Progress) -> tuple[Cloud, np.ndarray]:
        field = self.label_field
        if not field or (field == "component" and cloud.get(field) is None):
            result = self.labeller.label(cloud, progress)
            fields = {"component": result.component, "wood_prob": result.wood_prob}
            return with_results(cloud, fields), result.component
        return cloud, self.labeller.given(cloud, field)

    def read(self, source: Path | Cloud, writing: bool, progress: Progress) -> Scan:
        from silvapoint.trees.thinning import thin, with_heights

        progress(0, "Reading")
        cloud = source if isinstance(source, Cloud) else read_cloud(source)
        with concerning(source if isinstance(source, Path) else None):
            if writing:
                check_writable(self.points_name(cloud), cloud)
            cloud, component = self._labelled(cloud, portion(progress, 0.1, 0.9))
            if not (component != Component.UNUSABLE).any():
                raise SilvapointError(f"None of its {len(cloud):,} points can be used.")
            progress(0.9, "Thinning")
            scale = metres_per_unit(cloud.xyz, cloud.frame, *self.labeller.units)
            *cells, cell = thin(cloud.xyz if (scale == 1).all() else cloud.xyz * scale, component)
            return Scan(cloud, scale, with_heights(*cells), cell)


def the_scan(inputs: Clouds) -> Path | Cloud:
    files = cloud_files(inputs)
    return files[0] if files else in_memory(inputs)


def each_scan(
    inputs: Clouds,
    output: PathLike | None,
    summary: str,
    run: Callable[[Path | Cloud, Path | None, Progress], Columns],
    progress: Progress,
) -> dict[Path, Columns]:
    """``run`` on each of several scans, with a folder of its own inside ``output``.

    The tables that it returns are joined in the file ``summary``, also if some scans fail.
    """
    files, folder = cloud_files(inputs), None if output is None else Path(output)
    stems = Counter(stem_of(file).lower() for file in files)
    if twice := [file for file in files if stems[stem_of(file).lower()] > 1]:
        raise SilvapointError(f"{twice[0]} and {twice[1]} would share a folder. Rename one.")
    if folder:
        protect_folder(folder, [summary], files)
    tables: dict[Path, Columns] = {}

    def one(number: int, share: Progress) -> None:
        file = files[number]
        tables[file] = run(file, folder and folder / stem_of(file), share)

    try:
        each_file(files, one, progress)
    finally:
        if folder and tables:
            _write_joined(folder / summary, tables)
    return tables


def _write_joined(path: Path, tables: dict[Path, Columns]) -> None:
    from silvapoint.io.text_writer import write_table

    rows = list(tables.values())
    files = np.repeat(
        [file.name for file in tables], [len(next(iter(own.values()))) for own in rows]
    )
    joined = {name: np.concatenate([own[name] for own in rows]) for name in rows[0]}
    with results_folder(path.parent, {}) as scratch:
        write_table(scratch / path.name, {"file": files, **joined})
