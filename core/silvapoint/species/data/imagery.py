"""Orthoimagery as four named bands from 0 to 1, whatever files it comes in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyproj
import rasterio
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.io.mosaic import Grid, Mosaic, Raster, open_raster
from silvapoint.species.data.patches import is_box
from silvapoint.species.data.samples import BANDS, PatchImage

_ROLES = {"r": "red", "g": "green", "b": "blue", "n": "nir", "ir": "nir", "near_infrared": "nir"}
_UNUSED = ("alpha", "other")
_INFRARED_NAME = re.compile(r"(?<![a-z])(irc|cir)(?![a-z])", re.IGNORECASE)
# The usual values of white below 16 bits, each with the brightest value that is taken to mean it.
# Reflectances, from 0 to 1 or to 10,000, can exceed white.
_BRIGHTEST_BY_SCALE = {1.0: 2, 255.0: 255, 10_000.0: 12_000}
_PREVIEW_FILES, _PREVIEW_SIDE = 8, 128  # how many files, and pixels across, the scale is judged by


def _role(word: str | None) -> str:
    word = re.sub(r"[ -]", "_", (word or "").strip().lower())
    return _ROLES.get(word, word)


def parse_roles(text: str) -> list[str]:
    roles = [_role(word) for word in re.split(r"[,; ]+", text.strip())]
    used = [role for role in roles if role not in _UNUSED]
    if not used or set(used) - set(BANDS) or len(set(used)) < len(used):
        raise SilvapointError(
            f"The band roles '{text}' are not understood. Name each band in order, as nir, red, "
            "green, blue (each once), alpha or other."
        )
    return roles


def looks_infrared(path: Path) -> bool:
    """Whether a file is named as false-colour infrared, as BD ORTHO's IRC tiles are."""
    return bool(_INFRARED_NAME.search(path.stem))


def roles_of(raster: Raster, declared: str | None) -> list[str]:
    """What each band holds. Colour tags are not trusted: writers add them whatever the content."""
    count, named = len(raster.band_names), [_role(name) for name in raster.band_names]
    if declared:
        roles = parse_roles(declared)
    elif len(set(named)) == count and set(named) <= {*BANDS, *_UNUSED}:
        roles = named
    elif count == 3:
        roles = ["red", "green", "blue"]
    else:
        raise SilvapointError(
            f"{raster.path} has {count} bands and does not say which is which. Set 'bands', for "
            "instance to nir,red,green,blue or red,green,blue,nir or red,green,blue,alpha."
        )
    if len(roles) != count:
        raise SilvapointError(
            f"{raster.path} has {count} bands, but the roles are {','.join(roles)}."
        )
    return roles


def _full_scale(rasters: Sequence[Raster]) -> float:
    """The value of white: 255 for bytes, else the usual scale that the brightest pixels fit."""
    if rasters[0].dtype == "uint8":
        return 255.0
    brightest = 0.0
    for raster in rasters[:: 1 + len(rasters) // _PREVIEW_FILES]:
        try:
            with open_raster(raster.path) as file:
                values = file.read(
                    out_shape=(
                        file.count,
                        min(file.height, _PREVIEW_SIDE),
                        min(file.width, _PREVIEW_SIDE),
                    )
                )
                values = values[np.isfinite(values) & (values != file.nodata)]
        except rasterio.errors.RasterioError:
            continue  # it is listed when a patch needs it
        brightest = max(brightest, np.quantile(values, 0.999) if values.size else 0)
    fitting = (scale for scale, limit in _BRIGHTEST_BY_SCALE.items() if brightest <= limit)
    return next(fitting, 65_535.0)


@dataclass(frozen=True)
class ImageryProduct:
    """Files with the same bands and scale."""

    mosaic: Mosaic
    roles: list[str]
    full_scale: float

    @staticmethod
    def of(
        rasters: Sequence[Raster],
        declared: str | None,
        full_scale: float | None,
        crs: pyproj.CRS,
        skipped: dict[Path, str],
    ) -> list[ImageryProduct]:
        """Group ``rasters``. Those with unknown bands are ``skipped``, unless they are most."""
        by_layout: dict[tuple[str, ...], list[Raster]] = {}
        for raster in rasters:
            try:
                by_layout.setdefault((raster.dtype, *roles_of(raster, declared)), []).append(raster)
            except SilvapointError as error:
                skipped[raster.path] = str(error)
        if sum(map(len, by_layout.values())) < len(rasters) / 2:
            raise SilvapointError(
                next(skipped[raster.path] for raster in rasters if raster.path in skipped)
            )
        return [
            ImageryProduct(Mosaic(members, crs, skipped), roles, full_scale or _full_scale(members))
            for (_, *roles), members in by_layout.items()
        ]


@dataclass(frozen=True)
class Orthoimagery:
    """Products in order of preference: a band comes from the first that has it at a place."""

    products: list[ImageryProduct]

    @property
    def bands(self) -> list[str]:
        return [band for band in BANDS if any(band in product.roles for product in self.products)]

    @property
    def pixel_size(self) -> float:
        return float(f"{min(product.mosaic.pixel_size for product in self.products):.3g}")

    @property
    def footprints(self) -> np.ndarray:
        return np.concatenate([product.mosaic.footprints for product in self.products])

    def image(self, patch: shapely.Geometry, pixel_size: float, bands: Sequence[str]) -> PatchImage:
        """The ``bands`` over the bounding box of ``patch``, resampled to ``pixel_size`` metres."""
        grid = Grid.over(patch.bounds, pixel_size)
        pixels = np.full((len(BANDS), grid.rows, grid.columns), np.nan, np.float32)
        for product in self.products:
            band_indices = [index for index, role in enumerate(product.roles) if role != "other"]
            # Orthophotos are padded with pure black or white.
            blank = () if "alpha" in product.roles else (0, product.full_scale)
            values = dict(
                zip(
                    [product.roles[index] for index in band_indices],
                    product.mosaic.read(grid, band_indices, blank),
                    strict=True,
                )
            )
            opaque = values["alpha"] > 0 if "alpha" in values else True
            for band in set(bands) & set(values):
                plane = pixels[BANDS.index(band)]
                np.copyto(plane, values[band] / product.full_scale, where=np.isnan(plane) & opaque)
        if np.isnan(pixels[[BANDS.index(band) for band in bands]]).all(axis=(1, 2)).any():
            pixels[:] = np.nan  # a band is missing here, and the others alone would mislead
        inside = np.ones((grid.rows, grid.columns), bool)
        if not is_box(patch):
            row, column = np.indices(inside.shape) + 0.5
            within = shapely.contains_xy(patch, *(grid.transform * (column, row)))
            inside = within if within.any() else inside
        return PatchImage(pixels, inside, pixel_size)
