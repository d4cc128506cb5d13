"""Whatever happens in one folder, no user's file and no earlier result is lost."""

import hashlib
import json
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from mishaps import contents

from silvapoint import jobs

STEPS = 24
NAMED = ("site.laz", "score.html", "map.gpkg")  # these are replaced even if edited
# Names that tools want too, and names that merely look like theirs.
USERS_NAMES = (
    *("plot.csv", "silvapoint.json", "site_trees.csv", "score.json", "map_areas.csv", "a.laz"),
    *("notes.txt", "points.laz.bak", "cylinders/tree_notes.txt", "rasters/my_dem.tif", "a/b.txt"),
)


def random_call(rng, scan, scans, mapping, folder):
    """A tool, its arguments, and whether it writes a folder of results."""
    variant = rng.choice([1, 2, 3])
    one = {"inputs": scan, "output": folder, "point_format": rng.choice(["laz", "ply"])}
    tree = {"scene": "tree", "form": "pole", "spacing": 0.1}
    score = {"predicted": scan, "truth_field": "true_component", "output": folder / "score.html"}
    return rng.choice(
        [
            ("qsm", one | {"wood_density": 400 + variant}, True),
            ("qsm", one | {"wood_density": 400 + variant}, True),
            ("fuels", one | {"litter_load": variant}, True),
            ("segment", {"inputs": scans, "output": folder, "field_prefix": f"v{variant}"}, False),
            ("simulate", {"output": folder / "site.laz", "seed": variant, **tree}, False),
            ("evaluate", score | {"wood_codes": [1, 4 + variant]}, False),
            ("species_classify", {**mapping, "output": folder / "map.gpkg"}, False),
        ]
    )


def random_mishap(rng, folder, names):
    lock = {"lock": folder / rng.choice(names or ["none"]), "late": rng.random() < 0.8}
    kill = {"kill": rng.randint(1, rng.choice([8, 40]))}
    return rng.choice([{}, {}, {}, kill, kill, lock, {"room": rng.choice([500, 20_000, 150_000])}])


def edit(path, rng):
    if path.suffix == ".gpkg":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(f"CREATE TABLE notes_{rng.randrange(10**9)} (note TEXT)")
    else:
        old = path.read_bytes()
        path.write_bytes(rng.choice([old + b"\nmy note", b"mine", old[:-1] + b"\x07"]))


def recovered(root, spare):
    """What the folder holds once an interrupted move is undone, as the next run will undo it."""
    shutil.rmtree(spare, ignore_errors=True)
    shutil.copytree(root, spare)
    jobs.tidy([spare / "results"])
    return contents(spare / "results")


def assert_whole(files):
    record = json.loads(files["silvapoint.json"])
    assert record["finished"] and len(record["files"]) > 8
    for name, checksum in record["checksums"].items():
        assert name.endswith(".gpkg") or hashlib.sha256(files[name]).hexdigest() == checksum


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.slow
def test_tools_edits_locks_and_kills_lose_nothing(seed, runner, scan, mapping, tmp_path):
    rng, root, scans = random.Random(seed), tmp_path / "root", tmp_path / "scans"
    folder = root / "results"
    for path in (root, scans):
        path.mkdir()
    for name in "ab":
        shutil.copy(scan, scans / f"{name}.laz")
    before, owners, statuses, history = {}, {}, Counter(), []
    for _ in range(STEPS):
        visible = contents(folder)
        if rng.random() < 0.35:
            new = [name for name in USERS_NAMES if name not in visible and name not in before]
            old = [name for name in visible if name not in NAMED]
            mine = [name for name in visible if owners.get(name) == "user"]
            name = rng.choice(rng.choice([names for names in (new, old, mine) if names]))
            if name in mine:
                (folder / name).unlink()  # as the refusal advises, so that tools get to run again
            elif name in visible:
                edit(folder / name, rng)
            else:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text("my own")
            history.append(f"the user changes {name}")
            before, owners[name] = recovered(root, tmp_path / "spare"), "user"
            if not (folder / name).exists():
                del owners[name]
            continue

        tool, arguments, fills_folder = random_call(rng, scan, scans, mapping, folder)
        mishap = random_mishap(rng, folder, list(visible))
        status = runner(tool, arguments, **mishap)["status"]
        history.append(f"{tool} {mishap}: {status}")
        statuses[status] += 1
        now, after = contents(folder), recovered(root, tmp_path / "spare")
        changed = {name for name in {*before, *after} if before.get(name) != after.get(name)}
        for name in before:
            if owners.get(name) == "user":
                assert now.get(name) == before[name], (name, history)
        assert all(owners.get(name, tool) == tool for name in changed & set(before)), history
        if status == "failed" and tool != "segment":  # of whose files some may have been done
            assert not changed, history
        if not fills_folder:
            assert set(before) <= set(after), history
        elif changed or status == "done":
            assert_whole(after)
        before, owners = after, owners | dict.fromkeys(changed, tool)
    assert statuses["done"] >= 3 and statuses["failed"] + statuses["killed"] >= 3, statuses
