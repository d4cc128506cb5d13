"""Model files in each released format give the answers that release 0.2.0 gave."""

import numpy as np
import pytest
from stored_answers import FOLDER, WOOD_LEAF_MODELS, species_answers, wood_leaf_answers


def assert_as_released(model, probabilities, classes):
    with np.load(FOLDER / "answers-0.2.0.npz") as released:
        expected = released[f"{model} probabilities"]
        np.testing.assert_allclose(probabilities, expected, rtol=0, atol=1e-4, equal_nan=False)
        np.testing.assert_array_equal(classes, released[f"{model} classes"])


@pytest.mark.parametrize("model", WOOD_LEAF_MODELS)
def test_a_wood_leaf_model_of_format_1_gives_the_same_answers(model):
    assert_as_released(model, *wood_leaf_answers(model))


def test_a_species_model_of_format_1_gives_the_same_answers(tmp_path):
    assert_as_released("species-1", *species_answers(tmp_path))
