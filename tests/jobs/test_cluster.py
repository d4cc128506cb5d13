"""Work on a Dask cluster, and species maps that are cancelled."""

import json
import signal
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
from large_runs import Cancelled, cancel_at, work_path

import silvapoint
from silvapoint import segment
from silvapoint.scans.memory import MemoryBudget


@pytest.fixture(scope="module")
def species_model(landscape, tmp_path_factory):
    sources = {"lidar": landscape / "lidar", "imagery": landscape / "imagery"}
    model = tmp_path_factory.mktemp("species") / "model.safetensors"
    silvapoint.species_train(
        **sources, labels=landscape / "simulated_training.gpkg", field="species", output=model
    )
    options = {**sources, "model": model}
    return options, silvapoint.species_classify(
        **options, output=model.with_name("map.gpkg")
    ).features


@pytest.mark.slow
def test_a_cancelled_species_map_resumes(species_model, tmp_path, monkeypatch):
    from silvapoint.species.maps import predicting

    options, expected = species_model
    looked, observe = [], predicting.observe
    monkeypatch.setattr(predicting, "BATCH", 8)
    monkeypatch.setattr(predicting, "observe", lambda *args: looked.append(1) or observe(*args))
    with pytest.raises(Cancelled):
        silvapoint.species_classify(**options, output=tmp_path / "m.gpkg", progress=cancel_at(0.7))
    assert not list(tmp_path.glob("m*"))
    looked.clear()
    assert silvapoint.species_classify(**options, output=tmp_path / "m.gpkg").features.equals(
        expected
    )
    assert 0 < len(looked) < len(expected) and not work_path(tmp_path / "m.gpkg").exists()


@pytest.fixture
def cluster(tmp_path):
    """A scheduler on loopback, and its two worker processes."""
    dask, listing = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    local = ["--scheduler-file", listing, "--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    lines = [[*dask, "scheduler", "--port", "0", *local]]
    lines += [[*dask, "worker", "--nthreads", "1", "--no-nanny", *local]] * 2
    started = [subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.DEVNULL) for line in lines]
    try:
        from distributed import Client

        with Client(scheduler_file=str(listing), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads(listing.read_text())["address"], started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_a_cluster_gives_the_local_result_also_when_a_worker_dies(
    cluster, unsorted, species_model, tmp_path, monkeypatch
):
    (address, workers), path = cluster, unsorted[0]
    options, expected = species_model
    silvapoint.species_classify(**options, output=tmp_path / "m.gpkg", scheduler=address)
    assert gpd.read_file(tmp_path / "m.gpkg")["species"].equals(expected["species"].astype("str"))
    local = segment(path, tile_size=5)
    assert np.array_equal(segment(path, tile_size=5, scheduler=address).wood_prob, local.wood_prob)

    monkeypatch.setattr(MemoryBudget, "points_in_memory", lambda budget: 60_000)
    segment(path, tmp_path / "local.laz", tile_size=5)

    def kill_midway(share, stage):
        if share > 0.4:
            workers[0].kill()

    segment(path, tmp_path / "shared.laz", tile_size=5, scheduler=address, progress=kill_midway)
    assert workers[0].wait(5) == -signal.SIGKILL
    assert (tmp_path / "shared.laz").read_bytes() == (tmp_path / "local.laz").read_bytes()
