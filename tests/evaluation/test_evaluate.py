import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from silvapoint import SilvapointError, evaluate, write_cloud
from silvapoint.evaluation.metrics import confusion_matrix, score
from silvapoint.io import Cloud


def labelled(truth, predicted):
    xyz = np.column_stack([np.zeros((len(truth), 2)), np.arange(len(truth))])
    return Cloud(xyz, {"truth": np.array(truth, "u1"), "component": np.array(predicted, "i1")})


# Wood: 3 found, 1 missed. Leaf: 4 found, 2 called wood.
TRUTH, PREDICTED = [1, 1, 1, 1, 0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 1, 1, 0, 0, 0, 0]


def test_figures_worked_out_on_paper():
    scores = evaluate(labelled([*TRUTH, 255], [*PREDICTED, 1]), "truth").overall
    wood = scores.classes["wood"]
    assert scores.confusion == [[4, 2, 0], [1, 3, 0]]
    assert (wood.iou, wood.precision, wood.recall) == pytest.approx((3 / 6, 3 / 5, 3 / 4))
    assert (wood.f1, wood.omission, wood.commission) == pytest.approx((6 / 9, 1 / 4, 2 / 5))
    assert scores.overall_accuracy == pytest.approx(0.7)
    assert scores.balanced_accuracy == pytest.approx((3 / 4 + 4 / 6) / 2)
    assert scores.miou == pytest.approx((3 / 6 + 4 / 7) / 2)
    assert scores.mcc == pytest.approx((3 * 4 - 2 * 1) / np.sqrt(5 * 4 * 6 * 5))


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=2, max_size=50))
def test_mcc_is_the_correlation(pairs):
    truth, predicted = np.array(pairs).T
    mcc = score(confusion_matrix(truth, predicted, 2), ["leaf", "wood"]).mcc
    if truth.std() and predicted.std():
        assert mcc == pytest.approx(np.corrcoef(truth, predicted)[0, 1])
    else:
        assert mcc is None


def test_wood_called_ground_or_unusable_counts_as_missed():
    scores = evaluate(labelled([1, 1, 1, 1, 0], [1, 1, 2, -1, 0]), "truth").overall
    assert scores.classes["wood"].recall == 0.5


def test_codes_can_be_mapped_and_a_mismatch_is_noticed():
    cloud = labelled([2 - t for t in TRUTH], PREDICTED)
    assert evaluate(cloud, "TRUTH", leaf_codes="2, 5").overall.confusion == [[4, 2, 0], [1, 3, 0]]
    with pytest.raises(SilvapointError, match="unused values are: 2"):
        evaluate(cloud, "truth")
    with pytest.raises(SilvapointError, match="code 0 is given for two classes"):
        evaluate(cloud, "truth", wood_codes=0)
    with pytest.raises(SilvapointError, match=r"no field 'label'.*truth, component"):
        evaluate(cloud, "label")


def test_errors_are_placed_by_relative_height():
    bands = evaluate(labelled(TRUTH, PREDICTED), "truth").by_height
    assert [band.overall_accuracy for band in bands.values()] == [1, 1, 1, 0, 0, 0, 1, 1, 1, 1]


def test_scores_are_offered_as_data_frames():
    result = evaluate(labelled(TRUTH, PREDICTED), "truth")
    assert result.class_table.loc["wood", ["points", "iou", "recall"]].tolist() == [4, 0.5, 0.75]
    assert result.confusion_table.loc["leaf"].to_dict() == {"leaf": 4, "wood": 2, "other": 0}
    assert result.files.table.loc["points", "overall_accuracy"] == pytest.approx(0.7)
    lowest = result.height_table.loc["0-10%"]  # one point of wood, so leaf has no score
    assert lowest["wood_iou"] == 1 and np.isnan(lowest["leaf_iou"])


def test_groups_report_and_json(tmp_path):
    for name, predicted in (("a", PREDICTED), ("b", TRUTH), ("c", TRUTH)):
        write_cloud(tmp_path / f"in/{name}.laz", labelled(TRUTH, predicted))
    table = "\ufeffMy plots;;\nFile;Site;Species\n\nA.laz;<b>north;oak\nb;south;oak\nc;south;oak\n"
    (tmp_path / "groups.csv").write_text(table, encoding="utf-8")
    result = evaluate(tmp_path / "in", "truth", tmp_path / "r.html", groups=tmp_path / "groups.csv")
    assert result.files.spread["wood_iou"].mean == pytest.approx(2.5 / 3)
    spread = json.loads((tmp_path / "r.json").read_text())["groups"]["site"]["spread"]["wood_iou"]
    assert spread == pytest.approx(
        {"mean": 0.75, "deviation": 0.125**0.5, "lowest": 0.5, "highest": 1}
    )
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == page.count("<img") == 4
    assert (
        "&lt;b&gt;north" in page and "<b>north" not in page and "http" not in page.split("<img")[0]
    )
