"""Write an inventory's tables, maps and meshes. ``tree_id`` joins them all."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from silvapoint.io.crs import map_crs
from silvapoint.io.geopackage import write_geopackage
from silvapoint.io.table_writer import write_table
from silvapoint.jobs import provenance
from silvapoint.reports.pages import render_page
from silvapoint.trees.inventory import Inventory
from silvapoint.trees.qsm.meshes import mesh_of, write_mesh
from silvapoint.trees.tables import Columns, cylinder_table, taper_table

# TreeQSM gives the three columns of a start, and of an axis, one heading.
_TREEQSM_HEADINGS = (
    "radius (m)\tlength (m)\tstart_point\taxis_direction\tparent\textension\tbranch\t"
    "branch_order\tposition_in_branch\tmad\tSurfCov\tadded\tUnmodRadius (m)"
)


def _tab_separated(table: Columns) -> bytes:
    row = (
        "\t".join("%.5f" if column.dtype.kind == "f" else "%d" for column in table.values()) + "\n"
    )
    cells = np.column_stack(list(table.values()))
    return (row * len(cells) % tuple(cells.ravel().tolist())).encode()


def _write_maps(
    folder: Path, inventory: Inventory, trees: Columns, scale: np.ndarray, crs: str | None
) -> None:
    origin = inventory.scan.origin
    outlines = [shapely.buffer(tree.outline, 0.01, quad_segs=1) for tree in inventory.trees]
    crowns = shapely.transform(np.array(outlines, object), lambda xy: (xy + origin[:2]) / scale[:2])
    layers = {"trees": shapely.points(trees["x"], trees["y"]), "crowns": crowns}
    for name, geometry in layers.items():
        style = render_page("silvapoint.trees", f"{name}.qml")
        table = gpd.GeoDataFrame(trees, geometry=geometry, crs=map_crs(crs))
        write_geopackage(folder / f"{name}.gpkg", name, table, style, made_by=provenance.as_text())


def write_inventory(
    folder: Path,
    inventory: Inventory,
    trees: Columns,
    plot: dict[str, float],
    scale: np.ndarray,
    crs: str | None,
) -> None:
    """Meshes and maps are in the cloud's units, of ``scale`` (3,) metres; tables are in metres."""
    write_table(folder / "trees.csv", trees)
    write_table(folder / "plot.csv", {name: np.array([value]) for name, value in plot.items()})
    write_table(folder / "taper.csv", taper_table(inventory), 4)
    _write_maps(folder, inventory, trees, scale, crs)
    for kind in ("cylinders", "meshes"):
        (folder / kind).mkdir()
    for tree in inventory.trees:
        if tree.model:
            table, name = cylinder_table(tree.model, inventory.scan.origin), f"tree_{tree.tree_id}"
            text = _tab_separated(table)
            cylinders = folder / "cylinders" / name
            cylinders.with_suffix(".txt").write_bytes(_TREEQSM_HEADINGS.encode() + b"\n" + text)
            rows = ("\t".join(table).encode() + b"\n" + text).replace(b"\t", b",")
            cylinders.with_suffix(".csv").write_bytes(rows)
            corners, faces = mesh_of(tree.model)
            corners = (corners + inventory.scan.origin) / scale
            write_mesh(folder / "meshes" / f"{name}.ply", corners, faces)
