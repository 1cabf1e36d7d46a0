import pytest

from plancast.errors import PlancastError
from plancast.models.training import kept_epoch, run_epochs


class Counter:
    """A network whose weight is the number of epochs it has been trained for."""

    def __init__(self, losses):
        self.losses, self.weight = losses, 0

    def train(self):
        self.weight += 1
        return {"val_loss": self.losses[self.weight - 1], "val_accuracy": min(self.weight, 3)}

    def get_weights(self):
        return self.weight

    def set_weights(self, weight):
        self.weight = weight


@pytest.mark.parametrize(("monitor", "best"), [("val_loss", 2), ("val_accuracy", 4)])
def test_training_stops_five_epochs_after_the_best_and_returns_to_it(monitor, best):
    network, reports = Counter([3, 1, 4, 2, *[5] * 20]), []
    history = run_epochs(network, network.train, 20, 5, monitor, lambda *r: reports.append(r))
    assert (network.weight, len(history), reports[-1]) == (best, best + 5, (20, 20))
    assert kept_epoch(history) == best


def test_a_plateau_before_the_earliest_stop_is_sat_out():
    network = Counter([2, *[3] * 7, 1, *[3] * 20])
    history = run_epochs(network, network.train, 20, 5, min_epochs=10)
    assert (network.weight, len(history)) == (9, 14)


def test_divergence_is_reported():
    network = Counter([1, float("nan")])
    with pytest.raises(PlancastError, match="diverged in epoch 2"):
        run_epochs(network, network.train, 5, 5)
