import pytest

import silvapoint


@pytest.fixture(scope="session")
def sources(landscape):
    return {"lidar": landscape / "lidar", "imagery": landscape / "imagery"}


@pytest.fixture(scope="session")
def labels(landscape):
    return {"labels": landscape / "simulated_training.gpkg", "field": "species"}


@pytest.fixture(scope="session")
def models(sources, labels, tmp_path_factory):
    """Models of 30 m patches, which do not divide the tiles: by "both", "lidar" and "imagery"."""
    folder, paths = tmp_path_factory.mktemp("models"), {}
    for name, chosen in {"both": sources, **{key: {key: sources[key]} for key in sources}}.items():
        paths[name] = folder / f"{name}.safetensors"
        silvapoint.species_train(**chosen, **labels, patch_size=30, output=paths[name])
    return paths


@pytest.fixture(scope="session")
def mapped(models, sources, tmp_path_factory):
    output = tmp_path_factory.mktemp("map") / "map.gpkg"
    return silvapoint.species_classify(model=models["both"], **sources, output=output)


@pytest.fixture(scope="session")
def mapped_from_imagery(models, sources, tmp_path_factory):
    output = tmp_path_factory.mktemp("map") / "map.gpkg"
    return silvapoint.species_classify(model=models["imagery"], **sources, output=output)


@pytest.fixture(scope="session")
def default_accuracy(sources, labels, tmp_path_factory):
    """What ``train`` gives when nothing is changed."""
    output = tmp_path_factory.mktemp("default") / "model.safetensors"
    return silvapoint.species_train(**sources, **labels, output=output).accuracy


@pytest.fixture
def classify(models, sources, tmp_path):
    def run(model="both", **changes):
        arguments = sources | {"output": tmp_path / "map.gpkg"} | changes
        return silvapoint.species_classify(model=models.get(model, model), **arguments)

    return run


@pytest.fixture
def train(sources, labels, tmp_path):
    def run(**changes):
        arguments = sources | labels | {"output": tmp_path / "model.safetensors"}
        return silvapoint.species_train(**arguments | changes)

    return run


@pytest.fixture(scope="session")
def imagenet(tmp_path_factory):
    """A folder of random weights under the published ResNet's names, so that no hub is needed."""
    import safetensors.torch

    from silvapoint_models.patches.resnet import ResNet18

    weights, folder = ResNet18().state_dict(), tmp_path_factory.mktemp("imagenet")
    weights["conv1.weight"] = weights["conv1.weight"][:, :3].contiguous()
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    return folder
