"""Fine-tune the graph model's encoder, with a new head, on measured times."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.models.backend import keras, make_repeatable, tf
from plancast.models.graph.model import GraphModel
from plancast.models.graph.network import SIGNATURE, GraphNetwork, export
from plancast.models.graph.settings import GraphSettings
from plancast.models.graph.speed import Situation, SpeedModel, inputs_of
from plancast.models.training import run_epochs

_BATCH_SIZE, _EPOCHS, _PATIENCE, _LEARNING_RATE = 32, 80, 12, 0.002
_LEAST_SPREAD = 0.1


class Timed(NamedTuple):
    situation: Situation
    default_ms: float
    ms: list[float | None]  # for each recipe; None if it was not run
    finished: list[bool]  # otherwise it takes longer than that


class SpeedNetwork(keras.Model):
    """For each recipe, the mean and spread of the logarithm of its time over the default's."""

    def __init__(self, base: GraphModel, recipes: int) -> None:
        super().__init__()
        self.encoder = GraphNetwork(GraphSettings(**base.stored.settings))
        self.encoder.set_weights(base.weights)
        self.scale = keras.layers.LayerNormalization()
        self.dropout = keras.layers.Dropout(0.1)
        self.hidden = keras.layers.Dense(self.encoder.width, "relu")
        self.times = keras.layers.Dense(2 * recipes, kernel_initializer="zeros")
        self.recipes = recipes

    def call(self, inputs: Any, training: bool = False) -> Any:
        numbers, links, plans, _, margins, merges = inputs
        plan = tf.gather(self.encoder.encode(numbers, links), plans)
        # Padding stands for the root again, so that a query's batch makes no difference.
        present = tf.cast(plans > 0, tf.float32)[..., None]
        highest = tf.reduce_max(plan * present + plan[:, :1] * (1 - present), 1)
        mean = tf.reduce_sum(plan, 1) / tf.reduce_sum(present, 1)
        whole = self.dropout(
            self.scale(tf.concat([plan[:, 0], highest, mean], 1)), training=training
        )
        size = tf.concat(
            [3 * tf.gather(numbers, plans[:, 0])[:, :2], 3 * margins[:, 0, -1:] - 6], 1
        )
        outputs = self.times(self.hidden(tf.concat([whole, size, merges / 2, tf.sign(merges)], 1)))
        centre, spread = outputs[:, : self.recipes], outputs[:, self.recipes :]
        return tf.stack([centre, tf.nn.softplus(spread) + _LEAST_SPREAD], 2)


def fine_tune(
    base: GraphModel, training: Sequence[Timed], validation: Sequence[Timed], seed: int
) -> SpeedModel:
    make_repeatable(seed)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(training))
    parts = [order[i : i + _BATCH_SIZE] for i in range(0, len(order), _BATCH_SIZE)]
    batches = [_labelled([training[i] for i in part]) for part in parts]
    held_out = _labelled(validation)
    network = SpeedNetwork(base, len(training[0].ms))
    network(held_out[0])
    optimizer = keras.optimizers.AdamW(_LEARNING_RATE, weight_decay=0.05, global_clipnorm=1.0)

    def learn(batch: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = _surprise(network(batch, training=True), labels)
        weights = network.trainable_weights
        pairs = zip(tape.gradient(loss, weights), weights, strict=True)
        optimizer.apply_gradients([(tf.convert_to_tensor(g), w) for g, w in pairs if g is not None])
        return loss

    inputs = [*SIGNATURE, tf.TensorSpec([None, network.recipes], tf.float32, "merges")]
    signature = [tuple(inputs), tf.TensorSpec([None, None, 3], tf.float32)]
    step = tf.function(learn, input_signature=signature, autograph=False)

    def run_epoch() -> dict[str, float]:
        losses = [step(*batches[i]) for i in rng.permutation(len(batches))]
        checked = _surprise(network(held_out[0]), held_out[1])
        return {"loss": float(np.mean(losses)), "val_loss": float(checked)}

    history = run_epochs(network, run_epoch, _EPOCHS, _PATIENCE)
    return SpeedModel(export(network, inputs), history)


def _labelled(timed: Sequence[Timed]) -> tuple[tuple[Any, ...], NDArray[np.float32]]:
    """For each query and recipe: the log ratio, whether it finished, and a weight."""
    labels = [
        [
            # Slow queries count for more, as they do in a workload's total.
            (np.log(ms / each.default_ms), done, np.sqrt(each.default_ms)) if ms else (0, 0, 0)
            for ms, done in zip(each.ms, each.finished, strict=True)
        ]
        for each in timed
    ]
    inputs = inputs_of([each.situation for each in timed])
    return tuple(inputs.values()), np.array(labels, np.float32)


def _surprise(outputs: Any, labels: Any) -> Any:
    """A normal likelihood, in which a run that was cut off only says "longer than this"."""
    (centre, spread), (ratio, finished, weight) = (tf.unstack(x, axis=2) for x in (outputs, labels))
    z = (ratio - centre) / spread
    exact = 0.5 * z**2 + tf.math.log(spread)
    longer = tf.nn.softplus(1.702 * z)  # the logistic curve nearest to the normal one
    losses = finished * exact + (1 - finished) * longer
    return tf.reduce_sum(weight * losses) / (tf.reduce_sum(weight) + 1e-6)
