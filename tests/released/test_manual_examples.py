"""Every example in the manual of release 0.2.0 still runs as it is typed there."""

import json
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import click
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from click.testing import CliRunner
from manual import EXAMPLES, commands_in
from safetensors import safe_open

import run
import silvapoint
from silvapoint.tools import TOOLS, cli


@dataclass(frozen=True)
class Case:
    """What an example needs and leaves. Names are separated by spaces."""

    inputs: str = ""
    outputs: str = ""  # besides those that a command names with -o
    before: str = ""  # the command that an example of options alone completes
    slow: bool = False


SPECIES_DATA = "tiles ortho stands.gpkg"
SPECIES_MAP = "map.gpkg map_species.tif map_areas.csv"
TRAIN_SPECIES = "silvapoint species train --lidar tiles --field species -o model.safetensors"
EVALUATE_CODED = "silvapoint evaluate coded.laz -o report.html --truth-field"
CASES = {
    "readme-commands": Case(
        f"plot.laz {SPECIES_DATA}", f"trees/trees.csv fuels/plot.csv {SPECIES_MAP}", slow=True
    ),
    "readme-python": Case(),
    "help": Case(),
    "install": Case(slow=True),
    "read-and-write": Case("plot.e57", "plot.laz"),
    "segment-commands": Case("plot.laz scans", "labelled/oak_1.laz labelled/pine_4.laz"),
    "segment-python": Case("plot.laz", "labelled.laz"),
    "tile-size": Case("plot.laz", before="silvapoint segment plot.laz -o labelled.laz"),
    "field-prefix": Case("coded.laz", before="silvapoint segment coded.laz -o labelled.laz"),
    "feet": Case("feet.laz", before="silvapoint segment feet.laz -o labelled.laz"),
    "qsm-commands": Case(
        "plot.laz bare_tree.ply scans",
        "tree/trees.csv trees/trees.csv trees/oak_1/trees.csv trees/pine_4/trees.csv",
        slow=True,
    ),
    "qsm-python": Case("plot.laz", "trees/trees.csv"),
    "measured-trees": Case(
        "plot.laz felled.csv", before="silvapoint qsm plot.laz -o trees/", slow=True
    ),
    "fuels-commands": Case(
        "plot.laz plots",
        "fuels/plots.csv fuels/north/plot.csv fuels/south/plot.csv evaluation.html",
        slow=True,
    ),
    "fuels-python": Case("plot.e57", "fuels/plot.csv"),
    "evaluate-folder": Case("labelled", "report.json"),
    "evaluate-python": Case("labelled"),
    "reversed-codes": Case("coded.laz", before=f"{EVALUATE_CODED} reversed", slow=True),
    "other-leaf-code": Case("coded.laz", before=f"{EVALUATE_CODED} leaf_2", slow=True),
    "several-codes": Case("coded.laz", before=f"{EVALUATE_CODED} several", slow=True),
    "ground-code": Case("coded.laz", before=f"{EVALUATE_CODED} true_component", slow=True),
    "predicted-field": Case(
        "fuel_classes.laz",
        "evaluation.html evaluation.json",
        before="silvapoint evaluate fuel_classes.laz --truth-field true_fuel_class",
        slow=True,
    ),
    "groups": Case(
        "labelled table.csv",
        "evaluation.html evaluation.json",
        before="silvapoint evaluate labelled/ --truth-field wood",
        slow=True,
    ),
    "simulate-commands": Case(outputs="plot_trees.csv plot_scanners.csv tree_trees.csv", slow=True),
    "simulate-python": Case(slow=True),
    "mobile-scanner": Case(before="silvapoint simulate -o tree.laz --scene tree --spacing 0.05"),
    "species-commands": Case(outputs=f"{SPECIES_MAP} model.html assessment.html", slow=True),
    "species-python": Case("tiles stands.gpkg", f"model.safetensors {SPECIES_MAP}", slow=True),
    "layer-name": Case("tiles file.gpkg", before=f"{TRAIN_SPECIES} --labels", slow=True),
    "one-split": Case(
        "tiles stands.gpkg", before=f"{TRAIN_SPECIES} --labels stands.gpkg", slow=True
    ),
}
TRAINING_CASES = {
    "train-commands": Case("labelled plot.laz", "mine.html"),
    "train-python": Case("labelled", "mine.safetensors mine.html"),
    "public-data-sets": Case("LeWoS Ghent mine.safetensors"),
}
CLUSTER_CASES = {
    "dask": Case("plot.laz"),
    "slurm": Case("model.safetensors tiles ortho", SPECIES_MAP),
}

# The only changes to what is typed. Training without a stated time would take five minutes.
TIME_BUDGETS = {
    "--minutes 2 ": "--minutes 0.01 ",
    "minutes=2)": "minutes=0.01)",
    "--minutes 600 ": "--steps 1 ",
    "--from encoder.safetensors ": "--from encoder.safetensors --steps 1 ",
    "--preset ghent ": "--preset ghent --steps 1 ",
}
LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
ADDRESSES = {
    "--host head --port 8786": LOOPBACK + " --port 0 --scheduler-file scheduler.json",
    "worker tcp://head:8786": "worker {address} " + LOOPBACK,
    "--scheduler tcp://head:8786": "--scheduler {address}",
    "--scheduler $address": "--scheduler {address}",
}

# This line is an alternative to the one before it. It replaces that one's results, as it did in
# 0.2.0, while the next line still needs them.
RUN_LAST = ["silvapoint fuels plots/ -o fuels/"]

# Commands that are not run in an example's turn, by how they begin, each with the reason.
NOT_RUN = {
    "python run.py ": "installs an environment first",
    "pip ": "installs or downloads packages",
    "python -m venv ": "is part of an installation",
    "silvapoint-engine/bin/": "is part of an installation",
    "python -m release.reference": "rewrites a page of the manual",
    "python -m silvapoint.woodleaf.recipe ": "needs the real scans, and takes over an hour",
    "silvapoint species pureforest ": "downloads a large data set",
    "silvapoint pretrain ": "is for a GPU; a test runs it with the small network",
    "silvapoint train labelled/ --truth-field wood --from ": "needs that pretrained encoder",
    "torchrun ": "is for four GPUs; test_train.py trains with two processes",
    "CloudCompare ": "needs the host; test_hosts.py runs the batch script",
    "qgis_process ": "needs the host; test_saved_qgis_models.py checks the names",
    "dask scheduler --host head ": "is started by the fixture 'cluster'",
    "dask worker ": "is started by the fixture 'cluster'",
    "export NUMBA_NUM_THREADS=$SLURM": "needs SLURM",
    "address=": "needs SLURM",
    "dask scheduler --port ": "needs SLURM",
    "srun ": "needs SLURM",
    "networks.py ": "is a benchmark on real data",
    "fine_tuning.py ": "is a benchmark on real data",
    "species_accuracy.py ": "is a benchmark on real data",
}
SHELL_COMMANDS = [
    (name, command)
    for name, example in EXAMPLES.items()
    if example["language"] == "sh"
    for command in commands_in(example["text"])
]


def is_run(command):
    return not command.startswith(tuple(NOT_RUN))


def substituted(text, table):
    for typed, replacement in table.items():
        text = text.replace(typed, replacement)
    return text


def assert_opens(path):
    """A file is opened by its extension, and a folder by all its files."""
    assert path.exists(), f"{path} was not written"
    if path.is_dir():
        files = [file for file in path.rglob("*") if file.is_file()]
        assert files, f"{path} is empty"
        for file in files:
            assert_opens(file)
    elif path.suffix == ".laz":
        assert len(silvapoint.read_cloud(path))
    elif path.suffix == ".gpkg":
        assert len(gpd.read_file(path))
    elif path.suffix == ".csv":
        assert len(pd.read_csv(path))
    elif path.suffix == ".tif":
        with rasterio.open(path) as raster:
            assert raster.read().size
    elif path.suffix == ".json":
        assert json.loads(path.read_bytes())
    elif path.suffix == ".html":
        assert "<table" in path.read_text(encoding="utf-8")
    elif path.suffix == ".safetensors":
        with safe_open(path, "np") as model:
            assert json.loads(model.metadata()["silvapoint"])["format_version"]


def run_command(command, folder):
    program, *arguments = command.split()
    assert program in ("silvapoint", ".venv/bin/silvapoint")
    result = CliRunner().invoke(cli.commands, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"
    if "-o" in arguments:
        assert_opens(folder / arguments[arguments.index("-o") + 1])


def run_python(code, inputs, folder):
    """Run ``code`` with the variables that the manual takes for granted."""
    variables = {
        "silvapoint": silvapoint,
        "xyz": inputs.oak.xyz,
        "values": np.arange(len(inputs.plot.cloud)),
        "paths": sorted(folder.glob("labelled/*.laz")),
    }
    exec(code, variables)


def run_example(name, case, inputs, folder, address=None):
    """The commands of a block run in their order, in one folder."""
    inputs.copy(case.inputs.split(), folder)
    example = EXAMPLES[name]
    text = substituted(example["text"], TIME_BUDGETS)
    if example["language"] == "python":
        run_python(text, inputs, folder)
    else:
        commands = filter(is_run, commands_in(f"{case.before} {text}"))
        for command in sorted(commands, key=lambda command: command in RUN_LAST):
            run_command(substituted(command, ADDRESSES).format(address=address), folder)
    for output in case.outputs.split():
        assert_opens(folder / output)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cached_simulation(monkeypatch, example_inputs):
    """Every training run mixes in the same simulated clouds, which take most of its time."""
    from silvapoint.woodleaf.training import supervised

    cached = partial(supervised.simulated_examples, folder=example_inputs.folder / "simulated")
    monkeypatch.setattr(supervised, "simulated_examples", cached)


@pytest.fixture
def cluster(folder):
    """The address of the manual's scheduler and worker, started on this machine's loopback."""
    from distributed import Client

    scheduler, worker, _ = commands_in(EXAMPLES["dask"]["text"])
    listing, started = folder / "scheduler.json", []

    def start(command, address=None):
        words = substituted(command, ADDRESSES).format(address=address).split()
        started.append(subprocess.Popen([sys.executable, "-m", *words], stderr=subprocess.DEVNULL))

    try:
        start(scheduler)
        deadline = time.monotonic() + 60
        while not (listing.exists() and listing.stat().st_size):
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.1)
        with Client(scheduler_file=str(listing), set_as_default=False) as client:
            address = client.scheduler.address
            start(worker, address)
            client.wait_for_workers(1, timeout=60)
        yield address
    finally:
        # A worker that is killed outright would leave its child process behind.
        for process in reversed(started):
            process.terminate()
            process.wait()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if case.slow else [])
        for name, case in CASES.items()
    ],
)
def test_an_example_runs_and_its_outputs_open(name, example_inputs, folder):
    run_example(name, CASES[name], example_inputs, folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAINING_CASES)
def test_an_example_trains_a_model(name, cached_simulation, example_inputs, folder):
    run_example(name, TRAINING_CASES[name], example_inputs, folder)


@pytest.mark.slow
def test_the_pretraining_example_runs_with_the_small_network(
    cached_simulation, example_inputs, folder
):
    example_inputs.copy(["scans", "ShapeNet55", "labelled"], folder)
    changes = TIME_BUDGETS | {"point-m2ae": "point-m2ae-small"}
    for command in commands_in(substituted(EXAMPLES["pretrain"]["text"], changes)):
        run_command(command, folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", CLUSTER_CASES)
def test_an_example_runs_on_a_cluster(name, cluster, example_inputs, folder):
    run_example(name, CLUSTER_CASES[name], example_inputs, folder, cluster)


def test_every_example_is_run_or_has_a_reason_not_to_be():
    runnable = {name for name, command in SHELL_COMMANDS if is_run(command)}
    runnable |= {
        name for name, example in EXAMPLES.items() if example["language"] in ("python", "options")
    }
    assert runnable == {*CASES, *TRAINING_CASES, *CLUSTER_CASES}


def not_run_matching(pattern):
    """The first group of ``pattern`` in each command that is not run."""
    matches = (re.search(pattern, command) for _, command in SHELL_COMMANDS if not is_run(command))
    return [match[1] for match in matches if match]


@pytest.mark.parametrize("arguments", not_run_matching(r"\bsilvapoint (.+)"))
def test_a_command_that_is_not_run_is_understood(arguments):
    command, words, names = cli.commands, arguments.split(), []
    while isinstance(command, click.Group):
        names.append(words.pop(0))
        command = command.commands[names[-1]]
    values = command.make_context("silvapoint", words).params
    # The parser passes values on as text, and the tool's declaration checks them.
    if tool := TOOLS.get("_".join(names)):
        for parameter in tool.parameters:
            parameter.checked(values[parameter.name])


def test_the_recipes_command_is_understood():
    from silvapoint.woodleaf import recipe

    [arguments] = not_run_matching(r"-m silvapoint\.woodleaf\.recipe (.+)")
    values = recipe.main.make_context("recipe", arguments.split()).params
    assert (values["data"].name, values["output"].name) == ("FOLDER", "default.safetensors")


def test_the_steps_and_modules_that_are_not_run_exist():
    assert set(not_run_matching(r"^python run\.py (\w+)")) <= run.STEPS.keys()
    assert all(map(find_spec, not_run_matching(r"^python -m (\S+)")))
