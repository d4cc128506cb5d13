"""Run the network over a scan tile by tile, with the points round each tile as a buffer."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.disk_array import LongArray
from silvapoint.jobs.cluster import Here, workers_at
from silvapoint.jobs.device import choose_device
from silvapoint.labels import Component
from silvapoint.progress import Progress, portion, silent
from silvapoint.scans.memory import MemoryBudget
from silvapoint.scans.options import LabelOptions
from silvapoint.scans.storage import COLUMN_BITS, PointStore
from silvapoint.scans.voxels import ScanVoxels, first_of_each
from silvapoint.woodleaf import refinement
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.model_file import load_model
from silvapoint.woodleaf.prediction import Predictor, wood_probability
from silvapoint.woodleaf.tiles import Tile, split_into_tiles
from silvapoint_models.geometry.pyramid import NEIGHBOURS
from silvapoint_models.geometry.voxels import GRAIN, GRAIN_BITS, Voxels, decode

PLANT = 3  # beside the values of Component: wood or leaf, as is yet to be decided
STAGE = "Separating wood and leaves"


@contextmanager
def open_predictor(options: LabelOptions) -> Iterator[Predictor]:
    """The model of ``options``, on its device or on the workers of its scheduler."""
    refinement.parse_steps(options.refine)  # a mistake in it is found before any work
    model = options.model
    if not isinstance(model, WoodLeafModel):
        model = load_model(str(model))
    elif model.encoder_only:
        raise SilvapointError("The model is a pretrained encoder, which labels nothing.")
    device = options.device if options.scheduler else choose_device(options.device)
    with workers_at(options.scheduler) as workers:
        yield Predictor(
            model,
            device,
            tile_size=options.tile_size or np.inf,
            votes=options.votes,
            block_points=options.block_points,
            tile_voxels=MemoryBudget(options.memory).tile_voxels,
            workers=workers,
        )


@dataclass(frozen=True)
class _Cubes:
    """The B occupied cubes of 1.28 m in Morton order. The voxels of each are one run of rows."""

    centres: np.ndarray  # (B, 3) metres
    runs: np.ndarray  # (B, 2)
    plant_count: np.ndarray  # (B,) voxels

    def runs_of(self, cubes: np.ndarray) -> np.ndarray:
        """The runs of the ``cubes``, joined where one ends and the next begins."""
        starts, stops = self.runs[cubes].T
        gap = starts[1:] != stops[:-1]
        return np.column_stack([starts[np.r_[True, gap]], stops[np.r_[gap, True]]])


def _cubes(voxels: ScanVoxels, cover: LongArray) -> _Cubes:
    parts = []
    for rows, first_row in zip(voxels.groups(), voxels.starts, strict=False):
        cube = voxels.code.gather(rows) >> 3 * (COLUMN_BITS - GRAIN_BITS)
        firsts = first_of_each(cube)
        runs = np.column_stack([firsts, np.append(firsts[1:], len(cube))]) + first_row
        plants = np.add.reduceat(cover.gather(rows) == PLANT, firsts, dtype=np.int64)
        parts.append((cube[firsts], runs, plants))
    code, runs, plants = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(code)
    centres = (decode(code[order]) + 0.5) * GRAIN * 2**COLUMN_BITS
    return _Cubes(centres, runs[order], plants[order])


def predict_tile(
    voxels: Voxels, cover: np.ndarray, predictor: Predictor, refine: str, progress: Progress
) -> np.ndarray:
    """The probability (M,) that each of a tile's voxels is wood; NaN for an outlier."""
    steps = refinement.parse_steps(refine)
    probability, is_plant = np.zeros(len(voxels), np.float32), cover == PLANT
    if "outliers" in steps and np.count_nonzero(cover != Component.UNUSABLE) >= NEIGHBOURS:
        usable = np.flatnonzero(cover != Component.UNUSABLE)
        outliers = usable[refinement.outliers(voxels.xyz[usable])]
        probability[outliers], is_plant[outliers] = np.nan, False
    if is_plant.any():
        plants = voxels if is_plant.all() else voxels[is_plant]
        predicted = wood_probability(plants, predictor, progress)
        probability[is_plant] = refinement.refined(plants.xyz, predicted, steps)
    return probability


def predict_wood(
    store: PointStore,
    voxels: ScanVoxels,
    cover: LongArray,
    predictor: Predictor,
    refine: str,
    progress: Progress,
) -> LongArray:
    """The probability of wood of every voxel. Tiles that an earlier try finished are skipped."""
    cubes, wood_prob = _cubes(voxels, cover), store.array("wood-prob", np.float32, len(voxels))
    tiles = list(
        split_into_tiles(
            cubes.centres, predictor.tile_size, predictor.tile_voxels, cubes.plant_count
        )
    )
    sizes = np.diff(cubes.runs).ravel()
    shares = np.cumsum([0, *(sizes[tile.rows[tile.core]].sum() for tile in tiles)]) / len(voxels)
    waiting = [n for n in range(len(tiles)) if store.finished_step(f"tile-{n}") is None]
    undivided = replace(predictor, tile_size=np.inf, tile_voxels=sys.maxsize, workers=Here())
    is_remote = predictor.workers.count() > 0

    def job(number: int) -> tuple[Voxels, np.ndarray, Predictor, str, Progress]:
        runs = cubes.runs_of(tiles[number].rows)
        within = silent if is_remote else portion(progress, shares[number], shares[number + 1])
        return voxels.gather(runs), cover.gather(runs), undivided, refine, within

    def keep_core(tile: Tile, probability: np.ndarray) -> None:
        is_core = tile.core.repeat(sizes[tile.rows])
        wood_prob.scatter(cubes.runs_of(tile.rows[tile.core]), probability[is_core])
        wood_prob.sync()

    done = shares[waiting[0]] if waiting else 1.0
    results = predictor.workers.map(
        predict_tile, map(job, waiting), lambda why: progress(done, why)
    )
    for number, probability in zip(waiting, results, strict=True):
        keep_core(tiles[number], probability)
        store.finish_step(f"tile-{number}")
        done = shares[number + 1]
        progress(done, STAGE)
    return wood_prob
