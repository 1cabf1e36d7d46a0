import numpy as np
import pytest

from plancast.evaluation.plots import AttentionMap, attention_maps


@pytest.mark.parametrize(("inputs", "outputs"), [(3, 0), (600, 2), (2, 600)])
def test_the_attention_of_any_prediction_is_drawn_at_a_bounded_size(inputs, outputs):
    weights = np.zeros((outputs, inputs)).tolist()  # as stored: with no output, it has no shape
    figure = attention_maps([AttentionMap(["a"] * inputs, ["b"] * outputs, weights)], "title")
    assert max(figure.get_size_inches()) < 25
