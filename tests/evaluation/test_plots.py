import numpy as np
import pytest

from plancast.evaluation.plots import AttentionMap, attention_maps, learning_curves


@pytest.mark.parametrize(("inputs", "outputs"), [(3, 0), (600, 2), (2, 600)])
def test_the_attention_of_any_prediction_is_drawn_at_a_bounded_size(inputs, outputs):
    weights = np.zeros((outputs, inputs)).tolist()  # as stored: with no output, it has no shape
    figure = attention_maps([AttentionMap(["a"] * inputs, ["b"] * outputs, weights)], "title")
    assert max(figure.get_size_inches()) < 25


def test_learning_curves_mark_the_kept_epoch_and_name_their_accuracy():
    history = [{"val_loss": 2, "val_accuracy": 0.5 + n / 10} for n in range(3)]
    history[1]["kept"] = 1
    figure = learning_curves([history], "share of plans", "title")
    assert figure.axes[1].get_ylabel() == "Share of plans"
    assert figure.axes[1].lines[-1].get_xydata().tolist() == [[2, 0.6]]
    assert figure.legends[0].get_texts()[-1].get_text() == "kept: epoch 2"
