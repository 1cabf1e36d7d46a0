import numpy as np
import pytest

from plancast.models.graph.ranking import NEVER, Calibration, probabilities
from plancast.models.graph.training import _calibrate
from plancast.vectorizers.graph import CANDIDATES


def validation(*groups):
    """From groups of a count, the first rival's lead, and the candidate that is exact, if any."""
    rows = [(lead, exact) for count, lead, exact in groups for _ in range(count)]
    outputs, labels = np.zeros((2, len(rows), CANDIDATES + 2), np.float32)
    outputs[:, 2:CANDIDATES] = -1e4
    for row, (lead, exact) in enumerate(rows):
        outputs[row, 1] = lead
        labels[row, 1 if exact is None else exact] = 1
        labels[row, CANDIDATES] = exact is not None
    return outputs, labels


def firsts(calibration, *leads):
    outputs, _ = validation(*((1, lead, 0) for lead in leads))
    return probabilities(outputs, calibration)[0].argmax(axis=1).tolist()


@pytest.mark.parametrize(
    "overrulings",
    [[], [(4, 2.0, 1)], [(20, 2.0, 1), (15, 2.0, 0)], [(30, 2.0, None)]],
    ids=["none", "too few", "as often wrong", "nearer but not exact"],
)
def test_without_a_significant_gain_the_cheapest_plan_always_stays_first(overrulings):
    calibration = _calibrate(*validation((100, -3.0, 0), *overrulings))
    assert calibration.lead == NEVER
    assert firsts(calibration, -1, 0.1, 2, 50) == [0, 0, 0, 0]


def test_the_network_overrules_only_with_a_lead_that_validation_bore_out():
    calibration = _calibrate(*validation((100, -3.0, 0), (10, 0.5, 0), (12, 2.0, 1)))
    assert firsts(calibration, -1, 0.4, 2) == [0, 0, 1]


def test_a_calibration_stored_without_a_lead_ranks_by_the_logits_alone():
    outputs, _ = validation((1, 0.1, 0))
    chances, _ = probabilities(outputs, Calibration(*[1.0, 1.0, 0.0, 1.0, 0.0]))
    assert chances[0, :2] == pytest.approx(np.exp([0, 0.1]) / np.exp([0, 0.1]).sum() / 2)
