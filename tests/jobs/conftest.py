import pytest
from mishaps import Runner

import silvapoint


@pytest.fixture(scope="session")
def scan(tmp_path_factory):
    """A small labelled tree, alone in its folder."""
    path = tmp_path_factory.mktemp("scan") / "pole.laz"
    cloud = silvapoint.simulate(seed=3, scene="tree", form="pole", spacing=0.04).cloud
    silvapoint.segment(cloud, path)
    return path


@pytest.fixture(scope="session")
def mapping(landscape, tmp_path_factory):
    """The arguments of a small species map."""
    model = tmp_path_factory.mktemp("model") / "model.safetensors"
    labels = {"labels": landscape / "simulated_training.gpkg", "field": "species"}
    silvapoint.species_train(lidar=landscape / "lidar", **labels, output=model)
    return {"model": model, "lidar": min((landscape / "lidar").iterdir())}


@pytest.fixture(scope="session")
def runner():
    with Runner() as started:
        yield started
