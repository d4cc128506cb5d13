"""Read patches in place from archives in PureForest's layout."""

import io
import re
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import laspy
import numpy as np
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.io.files import reading
from silvapoint.io.mosaic import open_raster
from silvapoint.io.points.las import coordinates
from silvapoint.species.data.heights import returns_in
from silvapoint.species.data.samples import BANDS, PatchImage, PatchSample, ReadSettings
from silvapoint.species.data.tiles import as_points

DICTIONARY, PATCHES = "PureForestID-dictionnary.csv", "PureForest-patches"
SOURCES = {"lidar": ".laz", "imagery": ".tiff"}
# Bytes of a patch, both unpacked and decoded. PureForest's images have 0.25 MB, and its clouds of
# 40 points per square metre about 4 MB.
LARGEST_PATCH = 250_000_000
_NAME = re.compile(r"(TRAIN|VAL|TEST)-(.+-C(\d+)-.+)", re.IGNORECASE)


def _require_patch_size(name: str, size: int) -> None:
    if size > LARGEST_PATCH:
        raise SilvapointError(
            f"Its member {name} unpacks to {size / 1e6:,.0f} MB, and the limit for a patch is "
            f"{LARGEST_PATCH // 10**6} MB. Download the archive again, or export smaller patches."
        )


def _require_readable(member: zipfile.ZipInfo) -> None:
    _require_patch_size(member.filename, member.file_size)
    # Python can stop unpacking at a limit only with these methods.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise SilvapointError(
            f"Its member {member.filename} is not packed with Deflate. Make an ordinary ZIP file."
        )


@dataclass(frozen=True)
class ArchivedPatch:
    """One patch of a data set, whose points and image are members of open ZIP archives."""

    patch_id: str
    split: str
    label: int
    members: dict[str, tuple[zipfile.ZipFile, str]] = field(default_factory=dict)  # by source

    def _bytes(self, source: str) -> io.BytesIO:
        archive, name = self.members[source]
        with archive.open(name) as member:
            # Asked for everything, zipfile unpacks gigabytes before it notices a false size.
            return io.BytesIO(member.read(archive.getinfo(name).file_size))

    def _las(self) -> laspy.LasData:
        with laspy.open(self._bytes("lidar"), laz_backend=laspy.LazBackend.Lazrs) as reader:
            size = reader.header.point_count * reader.header.point_format.size
            _require_patch_size(self.members["lidar"][1], size)
            return reader.read()

    def _image(self, read_settings: ReadSettings) -> PatchImage:
        with open_raster(self._bytes("imagery")) as file:
            size = file.count * file.height * file.width * np.dtype(np.float32).itemsize
            _require_patch_size(self.members["imagery"][1], size)
            values, names = file.read(), file.descriptions
            pixel_size = read_settings.pixel_size if file.transform.is_identity else file.res[0]
        pixels = np.where(values.any(axis=0), values / np.float32(255), np.float32(np.nan))
        for plane, band, name in zip(pixels, BANDS, names, strict=True):
            if name == "none" or band not in read_settings.bands:
                plane[:] = np.nan
        return PatchImage(pixels, np.ones(pixels.shape[1:], bool), pixel_size)

    def sample(self, read_settings: ReadSettings) -> PatchSample:
        archive, _ = next(iter(self.members.values()))
        with reading(Path(str(archive.filename))):
            image = self._image(read_settings) if read_settings.bands else None
            las = self._las() if read_settings.lidar else None
            xyz = np.empty((0, 3)) if las is None else coordinates(las.header, las.points)
        if las is None:
            assert image is not None
            rows, columns = image.inside.shape
            return PatchSample((columns * image.pixel_size, rows * image.pixel_size), None, image)
        points, usable = as_points(las.points, xyz[:, 2])
        # The corner is subtracted in float64; in float32, northings come in steps of 0.5 m.
        points["x"], points["y"] = (xyz[:, :2] - xyz[:, :2].min(axis=0, initial=np.inf)).T
        width, depth = (float(points[axis].max(initial=0)) + 0.01 for axis in "xy")
        window = np.array([0, 0, width, depth])
        limits = read_settings.max_density, read_settings.max_returns
        returns = returns_in(shapely.box(*window), window, points[usable], None, *limits)
        return PatchSample((width, depth), returns, image)


def open_archives(
    folder: Path, sources: list[str]
) -> tuple[list[zipfile.ZipFile], list[ArchivedPatch]]:
    """The open archives of ``sources`` in ``folder`` or its ``data``, and their patches by name."""
    archives: list[zipfile.ZipFile] = []
    entries: dict[str, ArchivedPatch] = {}
    with ExitStack() as opened:
        for source in sources:
            pattern = f"{source}-*.zip"
            for path in sorted([*folder.glob(pattern), *folder.glob(f"data/{pattern}")]):
                with reading(path):
                    archives.append(opened.enter_context(zipfile.ZipFile(path)))
                    _add_members(archives[-1], source, entries)
        if not entries:
            wanted = " or ".join(f"data/{source}-SPECIES.zip" for source in sources)
            raise SilvapointError(f"{folder} has no patches in archives named {wanted}.")
        opened.pop_all()  # the caller closes them
    return archives, [entries[name] for name in sorted(entries)]


def _add_members(archive: zipfile.ZipFile, source: str, entries: dict[str, ArchivedPatch]) -> None:
    for member in archive.infolist():
        path = PurePosixPath(member.filename)
        if path.suffix[:4] == SOURCES[source][:4] and (name := _NAME.fullmatch(path.stem)):
            _require_readable(member)
            entry = entries.setdefault(
                name[2], ArchivedPatch(name[2], name[1].lower(), int(name[3]))
            )
            entry.members[source] = archive, member.filename
