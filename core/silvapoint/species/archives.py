"""Read patches in place from archives in PureForest's layout."""

import io
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import laspy
import numpy as np
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.io.files import reading as decoding
from silvapoint.io.las import coordinates
from silvapoint.io.mosaic import open_raster
from silvapoint.species.heights import returns_in
from silvapoint.species.samples import BANDS, Picture, Reading, Sample
from silvapoint.species.tiles import as_points

DICTIONARY, PATCHES = "PureForestID-dictionnary.csv", "PureForest-patches"
SOURCES = {"lidar": ".laz", "imagery": ".tiff"}
_NAME = re.compile(r"(TRAIN|VAL|TEST)-(.+-C(\d+)-.+)", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    patch_id: str
    split: str
    label: int
    members: dict[str, tuple[zipfile.ZipFile, str]] = field(default_factory=dict)  # by source

    def _bytes(self, source: str) -> io.BytesIO:
        archive, name = self.members[source]
        return io.BytesIO(archive.read(name))

    def _picture(self, reading: Reading) -> Picture:
        with open_raster(self._bytes("imagery")) as file:
            values, names = file.read(), file.descriptions
            pixel_size = reading.pixel_size if file.transform.is_identity else file.res[0]
        pixels = np.where(values.any(axis=0), values / np.float32(255), np.float32(np.nan))
        pixels[
            [
                name == "none" or band not in reading.bands
                for band, name in zip(BANDS, names, strict=True)
            ]
        ] = np.nan
        return Picture(pixels, np.ones(pixels.shape[1:], bool), pixel_size)

    def sample(self, reading: Reading) -> Sample:
        with decoding(Path(str(next(iter(self.members.values()))[0].filename))):
            picture = self._picture(reading) if reading.bands else None
            las = (
                laspy.read(self._bytes("lidar"), laz_backend=laspy.LazBackend.Lazrs)
                if reading.lidar
                else None
            )
            xyz = np.empty((0, 3)) if las is None else coordinates(las.header, las.points)
        if las is None:
            assert picture is not None
            rows, columns = picture.inside.shape
            return Sample((columns * picture.pixel_size, rows * picture.pixel_size), None, picture)
        points, usable = as_points(las.points, xyz[:, 2])
        # The corner is subtracted in float64; in float32, northings come in steps of 0.5 m.
        points["x"], points["y"] = (xyz[:, :2] - xyz[:, :2].min(axis=0, initial=np.inf)).T
        width, depth = (float(points[axis].max(initial=0)) + 0.01 for axis in "xy")
        window = np.array([0, 0, width, depth])
        limits = reading.densest, reading.most_returns
        returns = returns_in(shapely.box(*window), window, points[usable], None, *limits)
        return Sample((width, depth), returns, picture)


def open_archives(folder: Path, sources: list[str]) -> tuple[list[zipfile.ZipFile], list[Entry]]:
    """The open archives of ``sources`` in ``folder`` or its ``data``, and their patches by name."""
    archives: list[zipfile.ZipFile] = []
    entries: dict[str, Entry] = {}
    for source in sources:
        for path in sorted([*folder.glob(f"{source}-*.zip"), *folder.glob(f"data/{source}-*.zip")]):
            with decoding(path):
                archives.append(zipfile.ZipFile(path))
            for member in map(PurePosixPath, archives[-1].namelist()):
                if member.suffix[:4] == SOURCES[source][:4] and (
                    name := _NAME.fullmatch(member.stem)
                ):
                    entry = entries.setdefault(
                        name[2], Entry(name[2], name[1].lower(), int(name[3]))
                    )
                    entry.members[source] = archives[-1], str(member)
    if not entries:
        wanted = " or ".join(f"data/{source}-SPECIES.zip" for source in sources)
        raise SilvapointError(f"{folder} has no patches in archives named {wanted}.")
    return archives, [entries[name] for name in sorted(entries)]
