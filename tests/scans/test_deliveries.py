"""Files are sorted into surveys by what their points show."""

import itertools
import shutil
import struct

import laspy
import numpy as np
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.io import source
from silvapoint.io.cloud import Cloud
from silvapoint.io.formats import read_cloud, write_cloud
from silvapoint.scans.deliveries import file_pairs, footprints
from silvapoint.scans.deliveries.grouping import group_files
from silvapoint.scans.deliveries.seams import turned
from silvapoint.terrain.boxes import beyond, box_of, without_buffers

UNITS = ("auto", "auto")
ON_THE_MAP = np.array([470_000, 3_810_000, 0])
JUNE_2024, DAY = 4.01e8, 86_400  # adjusted GPS seconds


@pytest.fixture(scope="module")
def xyz(plot):
    """The simulated plot on a slope, from 0 to 12 m in x and y."""
    inside = plot.xyz[(np.abs(plot.xyz[:, :2]) < 6).all(axis=1)]
    return inside + np.array([6, 6, 0])


@pytest.fixture
def pines(scans):
    """A real plot, from 0 to 10 m in x and y."""
    return read_cloud(scans / "plots/treels_pine_plot.laz").xyz


@pytest.fixture
def save(tmp_path):
    def save(name, points, crs=None, scale=0.001, offset=0.0, **fields):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if path.suffix not in (".las", ".laz"):
            write_cloud(path, Cloud(points))
            return path
        header = laspy.LasHeader(point_format=6, version="1.4")
        header.scales, header.offsets = np.full(3, scale), np.floor(points.min(axis=0)) + offset
        if crs:
            header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(crs))
        if "buffer" in fields:
            header.add_extra_dim(laspy.ExtraBytesParams("buffer", "u1"))
        las = laspy.LasData(header)
        las.x, las.y, las.z = points.T
        for field, values in fields.items():
            las[field] = np.broadcast_to(values, len(points)).copy()
        las.write(path)
        return path

    return save


@pytest.fixture
def save_all(save):
    def save_all(parts, name="tile{}.las", **options):
        return [save(name.format(k), part, **options) for k, part in enumerate(parts)]

    return save_all


@pytest.fixture
def reads(monkeypatch):
    """The files whose points have been read."""
    paths = []

    def read_footprint(path, *arguments):
        paths.append(path)
        return footprints.read_footprint(path, *arguments)

    monkeypatch.setattr(file_pairs, "read_footprint", read_footprint)
    return paths


def wkt(code, version="WKT1_GDAL"):
    return pyproj.CRS.from_epsg(code).to_wkt(version)


def grid(xs, ys):
    spans = itertools.product(itertools.pairwise(xs), itertools.pairwise(ys))
    return np.array([(west, south, east, north) for (west, east), (south, north) in spans], float)


QUARTERS = grid([0, 6, 12], [0, 6, 12])


def cut(points, boxes=QUARTERS, buffer=0.0):
    return [points[beyond(points, box) < buffer] for box in boxes]


def grouped(files, **options):
    with messages.collected(pass_on=False) as said:
        return group_files(files, UNITS, **options), said


def sizes(files, **options):
    return [len(survey.files) for survey in grouped(files, **options)[0]]


def assert_one_tiled_survey(files, **options):
    (survey,), said = grouped(files, **options)
    assert survey.files == tuple(files)
    assert not messages.warnings_among(said)
    parts = [read_cloud(path).xyz for path in files]
    boxes = np.array([box_of(part) for part in parts])
    every_point = np.vstack(parts)[::7]
    owner = beyond(every_point[:, None], survey.cores).argmin(axis=1)
    assert beyond(every_point, boxes[owner]).max() < 0.02
    return survey, [message.text for message in said]


def assert_refused_as_undecided(files):
    with pytest.raises(SilvapointError, match=r"--one-plot.*one_plot=True.*--no-adjacent") as error:
        grouped(files)
    assert any(path.name in str(error.value) for path in files)


def state_box(path, box):
    west, south, east, north = box
    with path.open("r+b") as file:
        file.seek(179)  # where a LAS header has its bounds
        file.write(struct.pack("<4d", east, west, north, south))


def on_level_ground(plot, seed):
    """The vegetation of a plot, turned by a quarter for each ``seed``, on a plane at z = 0."""
    points = plot.xyz[(np.abs(plot.xyz[:, :2]) < 6).all(axis=1)]
    points = np.c_[turned(points, seed * np.pi / 2), points[:, 2] - 3]
    ground = np.random.default_rng(seed).uniform([-6, -6, 0], [6, 6, 0.02], (20_000, 3))
    return np.vstack([points[points[:, 2] > 0], ground])


# Tiles


@pytest.mark.parametrize("buffer", [0, 0.5, 1, 4])
def test_tiles_are_one_survey_whose_cores_lack_the_buffer(xyz, save_all, buffer):
    survey, said = assert_one_tiled_survey(save_all(cut(xyz, buffer=buffer)))
    assert survey.cores == pytest.approx(QUARTERS, abs=0.05)
    buffers = f", with buffers of {buffer:.1f} m" if buffer else ""
    assert said == [f"4 files are tiles of one survey{buffers}."]


@pytest.mark.parametrize("buffer", [0, 1])
def test_real_tiles_on_the_map_are_one_survey(pines, save_all, buffer):
    parts = cut(pines, grid([0, 3.39, 10], [0, 4.71, 10]), buffer)
    assert_one_tiled_survey(save_all([part + ON_THE_MAP for part in parts], crs=wkt(26912)))


@pytest.mark.parametrize("name", ["renon_setup01", "spanner_mls_clip", "treels_square"])
def test_quarters_of_sparse_real_plots_are_one_survey(scans, save_all, name):
    points = read_cloud(scans / f"plots/{name}.laz").xyz
    points -= points.mean(axis=0)
    assert_one_tiled_survey(save_all(cut(points, grid([-99, 0, 99], [-99, 0, 99]))))


@pytest.mark.parametrize("buffer", [0, 1])
@pytest.mark.parametrize("shape", ["round", "L", "small tiles", "narrow last row"])
def test_tiles_of_any_layout_are_one_survey(xyz, save_all, shape, buffer):
    points = xyz[np.hypot(xyz[:, 0] - 6, xyz[:, 1] - 6) < 6] if shape == "round" else xyz
    boxes = {
        "round": QUARTERS,
        "L": QUARTERS[:3],
        "small tiles": grid([3, 5, 7, 9], [3, 5, 7, 9]),
        "narrow last row": grid([0, 5.7, 11.4, 12], [0, 5.7, 11.4, 12]),
    }[shape]
    assert_one_tiled_survey(save_all(cut(points, boxes, buffer)))


def test_a_treeless_tile_belongs_to_its_survey(plot, save_all):
    points = plot.xyz + np.array([6, 6, 0])
    bare = cut(points[plot.get("true_component") == 2])[0]
    assert_one_tiled_survey(save_all([bare, *cut(points)[1:]]))


def test_buffers_are_found_though_each_tile_rounds_them_differently(xyz, save):
    roundings = [(0.01, 0), (0.001, 0.0003), (0.01, 0.004), (0.00025, 0)]
    files = [
        save(f"{k}.las", part, scale=scale, offset=offset)
        for k, (part, (scale, offset)) in enumerate(zip(cut(xyz, buffer=1), roundings, strict=True))
    ]
    assert_one_tiled_survey(files)


def test_buffers_are_found_though_ties_are_rounded_both_ways(xyz, save):
    parts = cut(xyz.round(3) + ON_THE_MAP, QUARTERS + np.tile(ON_THE_MAP[:2], 2), buffer=1)
    assert_one_tiled_survey(
        [save(f"{k}.las", part, scale=0.01, offset=-0.01 * k) for k, part in enumerate(parts)]
    )


@pytest.mark.parametrize("flag", ["withheld", "buffer"])
def test_flagged_buffers_give_the_cores_even_if_they_cover_the_plot(xyz, save, flag):
    files = [
        save(f"{k}.las", xyz, **{flag: (beyond(xyz, box) > 0).astype(np.uint8)})
        for k, box in enumerate(QUARTERS)
    ]
    assert assert_one_tiled_survey(files)[0].cores == pytest.approx(QUARTERS, abs=0.05)


@pytest.mark.parametrize("buffer", [0, 1])
def test_tiles_may_have_any_format(xyz, save, buffer):
    names = ["a.ply", "b.xyz", "c.npy", "d.laz"]
    assert_one_tiled_survey(list(map(save, names, cut(xyz, buffer=buffer), strict=True)))


@pytest.mark.parametrize("stated", [QUARTERS, [(0, 0, 12, 12)] * 4, [(0, 0, 0, 0)] * 4])
def test_nominal_and_stale_header_boxes_do_not_matter(xyz, save_all, stated):
    files = save_all(cut(xyz, buffer=1))
    for path, box in zip(files, stated, strict=True):
        state_box(path, box)
    assert assert_one_tiled_survey(files)[0].cores == pytest.approx(QUARTERS, abs=0.05)


@pytest.mark.parametrize("buffer", [0, 1])
def test_rotated_tiles_are_one_survey_without_cores(xyz, save_all, buffer):
    parts = [np.c_[turned(part, 0.4), part[:, 2]] for part in cut(xyz, buffer=buffer)]
    (survey,), _ = grouped(save_all(parts))
    assert survey.cores is None


def test_coordinate_systems_are_compared_by_meaning(xyz, save):
    systems = [wkt(26912), wkt(26912, "WKT1_ESRI"), wkt(26912, "WKT2_2019"), wkt(26913)]
    files = [
        save(f"{k}.las", part + ON_THE_MAP, crs)
        for k, (part, crs) in enumerate(zip(cut(xyz), systems, strict=True))
    ]
    assert sizes(files) == [3, 1]
    with pytest.raises(SilvapointError, match="coordinate systems or units differ"):
        grouped(files, one_plot=True)


def test_cores_of_tiles_in_feet_are_in_metres(xyz, save_all):
    files = save_all([part / 0.3048 for part in cut(xyz, buffer=1)])
    (survey,) = group_files(files, ("ft", "auto"))
    assert survey.cores == pytest.approx(QUARTERS, abs=0.05)


def test_small_summaries_of_many_pieces_tell_the_same(xyz, save_all, monkeypatch):
    monkeypatch.setattr(source, "PIECE", 5000)
    monkeypatch.setattr(footprints, "PIECE", 5000)
    monkeypatch.setattr(file_pairs, "LARGEST_FOOTPRINT", 3000)
    files = save_all([xyz[::2], xyz[1::2]], "ScanPos{}.las")
    footprint = footprints.read_footprint(files[0], UNITS, 3000)
    assert max(len(footprint.vegetation), len(footprint.sample)) <= 3000
    assert sizes(files) == [2]
    for buffer in (0, 1):
        assert_one_tiled_survey(save_all(cut(xyz, buffer=buffer)))


@given(st.floats(2, 50), st.floats(1.05, 4), st.floats(1.05, 4), st.floats(0, 0.9), st.booleans())
def test_cores_give_every_place_to_one_tile_that_holds_it(width, columns, rows, buffer, is_round):
    extent = width * np.array([columns, rows])
    places = np.random.default_rng(0).uniform(0, extent, (3000, 2))
    if is_round:
        places = places[np.linalg.norm(places / extent - 0.5, axis=1) < 0.5]
    tiles = grid(*(np.arange(0, side + width, width) for side in extent))
    tiles = [tile for tile in tiles if (beyond(places, tile) < 0).any()]
    boxes = np.array([box_of(part) for part in cut(places, tiles, buffer * width)])
    cores = without_buffers(boxes)
    outside = beyond(places[:, None], cores)
    assert (beyond(places, boxes[outside.argmin(axis=1)]) <= 0).all()
    assert ((outside < 0).sum(axis=1) <= 1).all()


@pytest.mark.slow
@settings(max_examples=8)
@given(st.floats(3, 7), st.floats(3, 7), st.sampled_from([0, 0.5, 1.3, 2.5]))
def test_random_tilings_are_one_survey(xyz, tmp_path_factory, width, height, buffer):
    folder, files = tmp_path_factory.mktemp("tiles"), []
    boxes = grid(np.arange(0, 12 + width, width), np.arange(0, 12 + height, height))
    for k, box in enumerate(boxes):
        if (beyond(xyz[::3], box) < 0).any():
            files.append(folder / f"{k}.npy")
            np.save(files[-1], cut(xyz[::3], [box], buffer)[0])
    assert_one_tiled_survey(files)


# Files that stay apart


def test_unrelated_plots_about_the_origin_stay_apart(plot, save_all):
    surveys, said = grouped(save_all([on_level_ground(plot, seed) for seed in range(3)]))
    assert len(surveys) == 3
    assert not said


def test_plots_whose_boxes_meet_stay_apart_if_their_crowns_do_not_continue(pines, save_all):
    points = pines - [5, 5, np.quantile(pines[:, 2], 0.3)]
    ground = np.random.default_rng(0).uniform([-5, -5, 0], [5, 5, 0.02], (20_000, 3))
    points = np.vstack([points[points[:, 2] > 0], ground])
    parts = [
        np.c_[turned(points, k * np.pi / 2) + np.array([10 * k, 0]), points[:, 2]] for k in range(4)
    ]
    assert sizes(save_all(parts)) == [1, 1, 1, 1]


def test_two_tiled_plots_in_local_coordinates_are_two_surveys(plot, save_all):
    first, second = (
        save_all(cut(on_level_ground(plot, seed), QUARTERS - 6), f"plot{seed}_{{}}.las")
        for seed in range(2)
    )
    assert [list(survey.files) for survey in grouped(first + second)[0]] == [first, second]


@pytest.mark.parametrize("centred", [False, True])
def test_cut_out_trees_stay_apart(plot, save_all, centred):
    tree_id = plot.get("true_tree_id")
    trees = [plot.xyz[tree_id == number] for number in np.unique(tree_id[tree_id > 0])]
    if centred:
        trees = [points - points[points[:, 2].argmin()] for points in trees]
    assert sizes(save_all(trees)) == [1] * len(trees)


def test_overlapping_circular_clips_stay_apart(xyz, save_all):
    centres = np.array([(3, 3), (3.5, 3), (8, 3), (6, 7), (3, 8.5)])
    clips = [xyz[np.linalg.norm(xyz[:, :2] - centre, axis=1) < 3] for centre in centres]
    assert sizes(save_all(clips)) == [1] * 5


@pytest.mark.parametrize(
    "folder",
    [
        "hedgerow-trees",
        pytest.param("longleaf-field/trees", marks=pytest.mark.slow),
        "longleaf-field/clumps",
        "heidelberg",
        pytest.param("plots", marks=pytest.mark.slow),
        "trees-unlabelled",
        "wood-only-branches",
        "wood-only-l1tree",
    ],
)
def test_real_folders_of_trees_and_plots_stay_apart(scans, folder):
    files = sorted((scans / folder).glob("*.laz"))
    surveys, said = grouped(files)
    assert [survey.files for survey in surveys] == [(path,) for path in files]
    assert not said


def test_two_dates_of_a_real_tree_are_refused(scans):
    files = sorted((scans / "wood-only-packages").glob("*.laz"))
    with pytest.raises(SilvapointError, match=r"^voxr_t0.laz and voxr_t1.laz show the same place"):
        grouped(files)


def test_copies_and_subsets_stay_apart_with_one_warning(xyz, save_all):
    surveys, said = grouped(save_all([xyz, xyz, xyz[::3], cut(xyz)[0]]))
    assert len(surveys) == 4
    (warning,) = messages.warnings_among(said)
    assert "the same points" in warning
    assert "each counted" in warning


@pytest.mark.parametrize("buffer", [0, 1])
def test_a_plot_and_a_copy_stay_apart_from_the_tiles(xyz, save, save_all, buffer):
    tiles = save_all(cut(xyz, buffer=buffer))
    copy = shutil.copy(tiles[0], tiles[0].with_name("copy.las"))
    surveys, said = grouped([save("whole.las", xyz), *tiles, copy])
    assert [len(survey.files) for survey in surveys] == [1, 4, 1]
    assert len(messages.warnings_among(said)) == 1


# Scan positions and dates


@pytest.fixture(scope="module")
def positions(plot):
    """What each of three scanner positions saw."""
    return [plot.xyz[plot.get("scan_id") == number] for number in np.unique(plot.get("scan_id"))]


@pytest.mark.parametrize("name", ["ScanPos00{}.las", "plot_setup-{}.las", "Station {}/cloud.las"])
def test_scan_positions_are_known_by_their_names(positions, save_all, name):
    (survey,), (note,) = grouped(save_all(positions, name))
    assert survey.cores is None
    assert note.text == "3 files are scan positions of one plot, going by their names."


def test_interleaved_real_points_are_scan_positions(pines, save_all):
    assert sizes(save_all([pines[k::3] for k in range(3)], "ScanPos{}.las")) == [3]


def test_interleaved_points_on_a_coarse_grid_are_not_copies(scans, save_all):
    points = read_cloud(scans / "plots/treeiso_lpine1.laz").xyz
    points = points[np.linalg.norm(points[:, :2] - points[:, :2].mean(axis=0), axis=1) < 3]
    assert sizes(save_all([points[::2], points[1::2]], "ScanPos{}.las", scale=0.01)) == [2]


@pytest.mark.parametrize("name", ["scan{}.las", "plot_202{}.las", "202{}/ScanPos1.las"])
def test_one_place_without_evidence_is_refused(positions, save_all, name):
    files = save_all(positions, name)
    assert_refused_as_undecided(files)
    assert sizes(files, adjacent=False) == [1, 1, 1]
    (survey,), _ = grouped(files, one_plot=True)
    assert survey.cores is None


@pytest.mark.parametrize(
    ("days", "expected"), [((0, 0.1, 1), [3]), ((0, 0.1, 365), [2, 1]), ((0, 100, 200), [1, 1, 1])]
)
def test_gps_times_tell_positions_from_dates(positions, save, days, expected):
    files = [
        save(f"ScanPos{k}.las", part, gps_time=JUNE_2024 + day * DAY)
        for k, (part, day) in enumerate(zip(positions, days, strict=True))
    ]
    assert sizes(files) == expected


@pytest.mark.parametrize("times", [(1000, 2000), (JUNE_2024, JUNE_2024 + 14 * DAY)])
def test_times_of_the_week_or_weeks_apart_decide_nothing(positions, save, times):
    assert_refused_as_undecided(
        [save(f"{k}.las", positions[k], gps_time=time) for k, time in enumerate(times)]
    )


def test_stored_scanner_positions_count_unless_there_are_signs_of_dates(plot, positions, tmp_path):
    def ptx(name, points, scanner):
        pose = np.vstack([np.eye(4)[:3], [*scanner, 1]])
        with (tmp_path / name).open("w") as file:
            file.write(f"{len(points)}\n1\n")
            for rows in ([scanner], np.eye(3), pose, np.c_[points - scanner, np.ones(len(points))]):
                np.savetxt(file, rows, "%.4f")
        return tmp_path / name

    first, second = (part[::2] for part in positions[:2])
    here, there = plot.scanners[:2]
    assert sizes([ptx("a.ptx", first, here), ptx("b.ptx", second, there)]) == [2]
    assert_refused_as_undecided([tmp_path / "a.ptx", ptx("c.ptx", second, here)])
    assert_refused_as_undecided([tmp_path / "a.ptx", ptx("b_2025.ptx", second, there)])


@pytest.mark.parametrize("buffer", [0, 1])
def test_two_dates_in_tiles_are_never_merged(xyz, save_all, buffer):
    first, second = cut(xyz[::2], buffer=buffer), cut(xyz[1::2], buffer=buffer)
    assert_refused_as_undecided(save_all(first, "a{}.las") + save_all(second, "b{}.las"))
    earlier = save_all(first, "a{}.las", gps_time=JUNE_2024)
    later = save_all(second, "b{}.las", gps_time=JUNE_2024 + 365 * DAY)
    assert [list(survey.files) for survey in grouped(earlier + later)[0]] == [earlier, later]


def test_a_folder_may_hold_several_surveys(xyz, positions, save, save_all):
    tiles = save_all([part + 100 for part in cut(xyz)])
    scans = save_all(positions, "ScanPos{}.las")
    lone = save("lone.las", xyz - 100)
    surveys, _ = grouped([tiles[0], lone, *scans, *tiles[1:]])
    assert [list(survey.files) for survey in surveys] == [tiles, [lone], scans]


# Options, damage and cost


def test_one_plot_keeps_the_cores_of_tiles(xyz, save_all):
    survey, _ = assert_one_tiled_survey(save_all(cut(xyz, buffer=1)), one_plot=True)
    assert survey.cores == pytest.approx(QUARTERS, abs=0.05)


def test_one_plot_joins_cut_out_trees_without_cores(plot, save_all):
    tree_id = plot.get("true_tree_id")
    trees = [plot.xyz[tree_id == number] for number in np.unique(tree_id[tree_id > 0])]
    (survey,), _ = grouped(save_all(trees), one_plot=True)
    assert survey.cores is None


@pytest.mark.parametrize(("offset", "reason"), [(0, "do not coincide"), (500, "m apart")])
def test_one_plot_refuses_files_that_are_not_registered(plot, save_all, offset, reason):
    files = save_all([on_level_ground(plot, 0), on_level_ground(plot, 1) + offset])
    with pytest.raises(SilvapointError, match=f"{reason}. Register the scans"):
        grouped(files, one_plot=True)


def test_one_plot_contradicts_no_adjacent(tmp_path):
    with pytest.raises(SilvapointError, match="only one"):
        grouped([tmp_path / "a.las"], one_plot=True, adjacent=False)


@pytest.mark.parametrize("one_plot", [False, True])
def test_unreadable_files_stay_alone(xyz, save_all, tmp_path, one_plot):
    tiles = save_all(cut(xyz), "tile{}.laz")
    tiles[3].write_bytes(tiles[3].read_bytes()[:5000])
    (tmp_path / "notes.ply").write_text("no points")
    files = [*tiles, tmp_path / "notes.ply", tmp_path / "missing.las"]
    assert sizes(files, one_plot=one_plot) == [3, 1, 1, 1]


def test_only_files_that_meet_are_read_and_only_once(xyz, save, save_all, reads):
    tiles = save_all(cut(xyz, buffer=1))
    grouped(tiles[:1])
    grouped(tiles, adjacent=False)
    assert not reads
    grouped([*tiles, save("far.las", xyz + 100)])
    assert reads == tiles


def test_large_tiles_are_joined_by_their_headers(xyz, save_all, reads, monkeypatch):
    monkeypatch.setattr(file_pairs, "PIECE", 1000)
    tiles = save_all(cut(xyz), "tile{}.laz")
    assert_one_tiled_survey(tiles)
    tiles[3].write_bytes(tiles[3].read_bytes()[:5000])
    assert sizes(tiles) == [3, 1]
    assert not reads
