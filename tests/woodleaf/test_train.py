import json
import subprocess
import sys

import numpy as np
import pytest

import silvapoint
from silvapoint import SilvapointError, write_cloud
from silvapoint.io import Cloud
from silvapoint.woodleaf.model_file import load_model
from silvapoint.woodleaf.training.examples import Example
from silvapoint.woodleaf.training.labelled_clouds import LabelledCloud
from silvapoint.woodleaf.training.probe import svm_accuracy
from silvapoint.woodleaf.training.validation import split_for_validation

QUICK = {"simulated": 0, "batch_points": 3000, "truth_field": "wood"}


@pytest.fixture
def labelled(tree, tmp_path):
    def write(name="tree.laz", wood=None):
        wood = tree.fields["true_component"] if wood is None else wood
        write_cloud(tmp_path / name, Cloud(tree.xyz, {"wood": wood.astype(np.int8)}))
        return tmp_path / name

    return write


def same_weights(first, second):
    return all(np.array_equal(array, second.weights[name]) for name, array in first.weights.items())


def test_no_labelled_point_is_in_both_parts(tree):
    wood = tree.fields["true_component"]
    example = Example(tree.xyz, wood)
    split = split_for_validation([LabelledCloud("a", example, wood)], ["a"], 0)
    [training], [validation] = split.training, split.validation
    assert ((training.example.wood >= 0) != (validation.example.wood >= 0)).all()
    assert "blocks" in split.description
    assert (training.pseudo_labels[validation.example.wood >= 0] == -1).all()
    clouds = [LabelledCloud(name, example, wood) for name in ("a1", "a2", "b1", "b2")]
    split = split_for_validation(clouds, [*"aabb"], 0)
    names = ["".join(cloud.name for cloud in part) for part in (split.training, split.validation)]
    assert sorted(names) == ["a1a2", "b1b2"]


@pytest.mark.slow
def test_fine_tuning_learns_from_a_partly_labelled_cloud(tree, tree_labels, labelled, tmp_path):
    # This user counts only the stem and stout limbs as wood.
    wood = np.isin(tree.fields["true_fuel_class"], 2).astype(int)
    known = tree.xyz[:, 0] < np.median(tree.xyz[:, 0])
    result = silvapoint.train(
        labelled(wood=np.where(known, wood, -1)), tmp_path / "m", steps=40, **QUICK
    )
    tuned = silvapoint.segment(tree, model=tmp_path / "m")
    before, after = ((labels.component == wood)[~known].mean() for labels in (tree_labels, tuned))
    assert result.chosen and after > before + 0.01
    assert {"tree", "FagSyl_BR01_01"} <= set(result.model.provenance["real_clouds"])
    assert "data:image/png" in (tmp_path / "m.html").read_text("utf-8")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "m.html", "m.json", "tree.laz"]


@pytest.mark.slow
def test_the_starting_model_is_kept_when_nothing_improves(labelled, tmp_path):
    result = silvapoint.train(labelled(), tmp_path / "m", steps=3, rate=0.2, **QUICK)
    assert "starting model was kept" in str(result)
    assert same_weights(load_model(tmp_path / "m"), load_model("default"))
    assert result.history.steps.tolist() == [0, 1, 2, 3]
    assert result.history.score.idxmax() == result.chosen == 0
    assert result.history.loss.isna().tolist() == [True, False, False, False]


@pytest.mark.slow
def test_an_interrupted_run_resumes(labelled, tmp_path):
    stages = []

    def interrupt(share, stage):
        if share > 0.6:
            raise KeyboardInterrupt

    arguments = {
        "inputs": labelled(),
        "output": tmp_path / "m",
        "from_": "scratch",
        "steps": 16,
        **QUICK,
    }
    with pytest.raises(KeyboardInterrupt):
        silvapoint.train(**arguments, progress=interrupt)
    assert not (tmp_path / "m").exists()
    result = silvapoint.train(**arguments, progress=lambda share, stage: stages.append(stage))
    assert stages.count("Training") == 8 and "from a checkpoint" in str(result)
    assert [check.steps for check in result.checks] == list(range(0, 17, 2))


@pytest.mark.slow
def test_two_processes_end_with_identical_weights(labelled, tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, silvapoint\n"
        "from silvapoint.woodleaf.model_file import save_model\n"
        "from pathlib import Path\n"
        f"options = dict(architecture='pointnet2-small', minutes=0.03, **{QUICK})\n"
        "done = silvapoint.train('tree.laz', 'm', **options)\n"
        "save_model(Path('rank' + os.environ['RANK']), done.model)\n"
    )
    labelled()
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = ["--master-addr", "127.0.0.1", "--master-port", "29571"]
    subprocess.run([*launch, *local, "job.py"], cwd=tmp_path, check=True, timeout=240)
    first, second, saved = (load_model(tmp_path / name) for name in ("rank0", "rank1", "m"))
    assert first.provenance["step"] and same_weights(first, second) and same_weights(first, saved)


@pytest.mark.parametrize("architecture", ["default", "point-m2ae-small"])
@pytest.mark.slow
def test_pretraining_gives_an_encoder_to_train_from(architecture, labelled, tree, tmp_path):
    scan, encoder = labelled(), tmp_path / "encoder"
    options = {"architecture": architecture, "steps": 24, "batch_points": 3000}
    result = silvapoint.pretrain(scan, encoder, probe=scan, **options)
    assert result.checks[-1].loss < result.checks[1].loss
    assert (
        result.checks[result.chosen].score == max(check.score for check in result.checks[1:]) > 0.55
    )
    with pytest.raises(SilvapointError, match="pretrained encoder"):
        silvapoint.segment(tree, model=encoder)
    model = silvapoint.train(scan, tmp_path / "m", from_=encoder, steps=1, rate=1e-6, **QUICK).model
    name = next(iter(model.weights))
    assert np.allclose(model.weights[name], result.model.weights[name], atol=1e-4)


def test_shapenets_layout_is_probed_by_category(tmp_path):
    (tmp_path / "shapenet_pc").mkdir()
    for number in range(12):
        xyz = np.random.default_rng(number).normal(size=(2000, 3))
        ball = xyz / np.linalg.norm(xyz, axis=1, keepdims=True)
        np.save(
            tmp_path / f"shapenet_pc/0000000{number // 6}-a{number}.npy",
            ball * [1, 1 if number < 6 else 0.05, 1],
        )
    result = silvapoint.pretrain(tmp_path, tmp_path / "e", architecture="point-m2ae-small", steps=2)
    assert result.checks[result.chosen].score == 1


def test_the_probe_finds_signal_and_not_noise():
    rng = np.random.default_rng(0)
    labels, noise = rng.integers(3, size=900), rng.normal(size=(900, 5))
    odd = np.arange(900) % 2 == 1
    assert svm_accuracy(noise + 6 * np.eye(3, 5)[labels], labels, odd) > 0.98
    assert svm_accuracy(noise, labels, odd) < 0.42


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda wood: 1 - wood, {}, "the other way round"),
        (lambda wood: wood + 1, {}, "unused value 2"),
        (lambda wood: wood * 0 - 1, {}, "No point above the ground has a wood or leaf code"),
        (lambda wood: wood, {"from_": "default", "architecture": "pointnext"}, "not a pointnext"),
    ],
)
def test_unusable_labels_and_models_are_named(change, options, cause, tree, labelled, tmp_path):
    scan = labelled(wood=change(tree.fields["true_component"]))
    with pytest.raises(SilvapointError, match=cause):
        silvapoint.train(scan, tmp_path / "m", steps=1, **QUICK | options)
    assert list(tmp_path.iterdir()) == [scan]


@pytest.mark.slow
def test_the_command_trains_for_a_time_and_writes_its_report(command, labelled, tmp_path):
    options = "--truth-field", "wood", "--from", "default", "--minutes", 0.02, "--simulated", 1
    done = command("train", labelled(), *options, "-o", tmp_path / "m.safetensors", check=True)
    assert (
        "spatial blocks" in done.stdout and json.loads((tmp_path / "m.json").read_text())["checks"]
    )


@pytest.mark.parametrize(
    ("preset", "name", "field", "codes"),
    [
        ("lewos", "LabelledPC/7_avec_feuilles_Ref.txt", None, (0, 1)),
        ("ghent", "test/rc_1.txt", None, (0, 1)),
        ("lin3d", "plot.txt", None, (3, 2)),
        ("heidelberg", "PinSyl_X_2019_q1.laz", "classification", (1, 0)),
        ("for-instance", "CULS/plot_1_annotated.las", "classification", (5, 4)),
        ("segmented-forests", "plot_01.laz", "Class", (2, 10)),
    ],
)
def test_presets_on_generated_files(preset, name, field, codes, tree, tree_labels, tmp_path):
    truth = tree.fields["true_component"]
    others = {"ghent": "train/rc_2.txt", "heidelberg": "FagSyl_BR01_01_2019-07-08_q1_TLS-on_c.laz"}
    for path in (tmp_path / relative for relative in (name, others.get(preset, name))):
        path.parent.mkdir(exist_ok=True)
        if field:
            write_cloud(path, Cloud(tree.xyz, {field: np.take(codes, truth).astype(np.uint8)}))
        else:
            np.savetxt(path, np.c_[tree.xyz, np.take(codes, truth)], "%.6f")
    result = silvapoint.benchmark(preset=preset, data=tmp_path)
    assert list(result.evaluation.files.scores) == [name]
    recall = (tree_labels.component[truth == 1] == 1).mean()
    assert result.evaluation.overall.classes["wood"].recall == pytest.approx(recall, abs=0.005)
    assert ("only stems" in str(result)) == ("-" in preset)
    assert ("as published" in str(result)) == (field is None)


def test_an_airborne_preset_trains_on_clouds_too_sparse_for_the_others(plot, tmp_path):
    rows = np.unique(plot.xyz // 0.4, axis=0, return_index=True)[1]
    codes = np.take([3, 2, 1], plot.fields["true_component"][rows])
    np.savetxt(tmp_path / "plot.txt", np.c_[plot.xyz[rows], codes], "%.4f")
    quick = {"output": tmp_path / "m.safetensors", "steps": 1, "simulated": 0, "batch_points": 1000}
    with pytest.raises(SilvapointError, match=r"spacing|apart"):
        silvapoint.train(
            tmp_path / "plot.txt", truth_field="column_4", wood_codes=2, leaf_codes=3, **quick
        )
    assert silvapoint.train(tmp_path / "plot.txt", preset="lin3d", **quick).checks[-1].steps == 1
