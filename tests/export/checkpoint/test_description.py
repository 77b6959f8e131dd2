"""What a checkpoint must say about its task and its labels."""

import pytest

from affineur.errors import InputError, ModelError
from affineur_export.export import Options, export
from tests import support


@pytest.fixture
def model(tmp_path):
    return support.save_random_model(tmp_path / "model")


def test_a_regression_model_is_refused(tmp_path):
    source = support.save_random_model(tmp_path / "model", num_labels=1, problem_type="regression")
    with pytest.raises(ModelError, match="regression"):
        export(str(source), tmp_path / "bundle")


def test_a_tokenizer_larger_than_the_embeddings_is_refused(tmp_path):
    with pytest.raises(ModelError, match="100 embeddings"):
        export(str(support.save_random_model(tmp_path / "model", vocab_size=100)), tmp_path / "bundle")


def test_labels_name_the_classes(model, tmp_path):
    assert export(str(model), tmp_path / "b", Options(labels=["x", " y", "z"])).manifest.labels == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["x", "y"], "3 classes"), (["x", "X", "y"], "distinct"), (["LABEL_1", "LABEL_0", "LABEL_2"], "swap")],
)
def test_labels_that_cannot_be_right_are_refused(labels, message, model, tmp_path):
    with pytest.raises(InputError, match=message):
        export(str(model), tmp_path / "bundle", Options(labels=labels))


@pytest.mark.parametrize("thresholds", [[0.4, 0.6], [0.4, 0.6, 1.0], ["0.4", "0.5", "0.6"], [0.4, None, 0.6]])
def test_label_thresholds_that_cannot_be_right_are_refused(thresholds, tmp_path):
    model = support.save_random_model(
        tmp_path / "model", problem_type="multi_label_classification", thresholds=thresholds
    )
    with pytest.raises(ModelError, match="must be 3 numbers between 0 and 1"):
        export(str(model), tmp_path / "bundle")
