"""Summarise a species map by stand."""

from pathlib import Path

from silvapoint import jobs, messages
from silvapoint.io.inputs import PathLike
from silvapoint.io.vectors import read_polygons
from silvapoint.progress import Progress, silent
from silvapoint.species.maps.layers import SpeciesLayer, SpeciesMap
from silvapoint.species.maps.stands import stand_fields
from silvapoint.species.maps.style import species_colours
from silvapoint.species.results import SpeciesLayerResult


def summarise(
    map_file: PathLike,
    stands_file: PathLike,
    output: PathLike,
    map_field: str | None = None,
    crs: str | None = None,
    progress: Progress = silent,
) -> SpeciesLayerResult:
    """Write the stands to the GeoPackage ``output``, with the species that the map gives them."""
    map_polygons = read_polygons(Path(map_file), crs)
    stands = read_polygons(Path(stands_file), crs)
    target = Path(output)

    def work(job: jobs.Job) -> SpeciesLayerResult:
        progress(0.3, "Summarising")
        metric_crs = map_polygons.metric_crs()
        mapped = SpeciesMap.of(map_polygons, map_field, metric_crs)
        colours = species_colours({*mapped.colours, *mapped.species} - {""}) | mapped.colours
        fields = stand_fields(mapped, list(colours), stands.shapes(metric_crs))
        with_species = (fields["coverage"] > 0).sum()
        messages.note(f"{with_species:,} of {len(stands.table):,} stands have a species.")
        layer = SpeciesLayer.of(stands.table, fields, colours, mapped.fingerprints)
        layer.write(job.path(target), "stands")
        return SpeciesLayerResult(written=[target], features=layer.table)

    outputs = [jobs.OutputFile(target, recorded=False, layer="stands")]
    key = repr((map_file, stands_file, map_field, crs))
    result = jobs.run(outputs, work, [*map_polygons.files, *stands.files], key)
    progress(1, "Done")
    return result
