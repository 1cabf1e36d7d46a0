"""Train the run-time model."""

import math
from collections.abc import Sequence
from itertools import chain, compress, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plancast.errors import PlancastError
from plancast.models.backend import keras, make_repeatable, tf
from plancast.models.forest import Forest, forest_of
from plancast.models.run_time.batches import Dealer, Targets
from plancast.models.run_time.calibration import calibrate, corrections
from plancast.models.run_time.fixed_choices import savings_of
from plancast.models.run_time.model import RunTimeModel
from plancast.models.run_time.network import (
    PlanBatch,
    batch_of,
    forward,
    node_outputs,
    plan_outputs,
    shapes,
)
from plancast.models.run_time.settings import NetworkSettings
from plancast.models.run_time.timings import (
    FEWEST_TEMPLATES,
    Example,
    Timing,
    examples_of,
)
from plancast.models.run_time.trees import fit_booster
from plancast.models.training import Progress, run_epochs
from plancast.sql.catalog import Catalog

_EPOCHS = 15
_STEPS_FOR_A_BATCH = 300  # at most; more batches get more steps, by their square root
_PAIR_SCALE = 0.3  # of the error in the logarithm of two plans' ratio
_ROWS_WEIGHT = 0.3  # of each node's true rows, beside its plan's time
_EVENNESS = 0.5  # The likelihood alone would give up on plans that it calls uncertain.
# The members' boosters are averaged, so each may be small. Shallow trees are quick to serve.
_BOOSTER = {"learning_rate": 0.15, "max_depth": 6, "max_bins": 63, "max_features": 0.15}


class _Network(keras.layers.Layer):
    def __init__(self, features: NDArray[np.float32], settings: NetworkSettings) -> None:
        super().__init__()
        self.noise, self.seeds = settings.noise, keras.random.SeedGenerator()
        self.scaling = {"mean": features.mean(axis=0), "deviation": features.std(axis=0) + 0.5}
        self.learned = {}
        wanted = shapes(settings.members, features.shape[1], settings.width, settings.rounds)
        for name, shape in wanted.items():
            spread = 0.0 if name.endswith("output") else 0.7 / math.sqrt(shape[1])
            start = keras.initializers.RandomNormal(stddev=0.5 if name == "kind" else spread)
            self.learned[name] = self.add_weight(shape, start, name=name)

    def call(self, batch: PlanBatch, training: bool = False) -> Any:
        if training:
            noise = keras.random.normal(tf.shape(batch.nodes), 0, self.noise, seed=self.seeds)
            batch = batch._replace(nodes=batch.nodes + noise * self.scaling["deviation"])
        return node_outputs({**self.learned, **self.scaling}, batch, keras.ops)

    def arrays(self) -> dict[str, NDArray[np.float32]]:
        return {name: each.numpy() for name, each in self.learned.items()} | dict(self.scaling)


def fit(
    timings: Sequence[Timing],
    catalog: Catalog,
    seed: int = 0,
    settings: NetworkSettings | None = None,
    progress: Progress | None = None,
) -> RunTimeModel:
    """A model of the timings' server. It takes FEWEST_TEMPLATES different queries that finished."""
    return fit_examples(list(examples_of(timings, catalog)), seed, settings, progress)


def fit_examples(
    examples: Sequence[Example],
    seed: int = 0,
    settings: NetworkSettings | None = None,
    progress: Progress | None = None,
) -> RunTimeModel:
    settings = settings or NetworkSettings()
    timings = [each.timing for each in examples if not each.plan.modelled]
    if (count := len({each.template for each in timings if each.finished})) < FEWEST_TEMPLATES:
        raise PlancastError(
            f"Only {count} different queries ran to their end, and learning run times takes "
            f"{FEWEST_TEMPLATES}. Measure for longer, or give more queries."
        )
    make_repeatable(seed)
    dealer = Dealer(examples, settings.members, rng := np.random.default_rng(seed))
    parts = dealer.batches(settings.batch_size, to_train=True)
    batches = [(batch_of([each.plan for each in part]), targets) for part, targets in parts]
    network = _Network(np.concatenate([batch.nodes for batch, _ in batches]), settings)
    steps = math.ceil(min(settings.steps, _STEPS_FOR_A_BATCH * math.sqrt(len(batches))) / _EPOCHS)
    learn, optimizer = _compile(network, settings, steps * _EPOCHS, batches[0])
    tensors = [[*map(tf.constant, (*batch, *targets))] for batch, targets in batches]
    order = chain.from_iterable(map(rng.permutation, repeat(len(batches))))

    def run_epoch() -> dict[str, float]:
        sums = np.sum([learn(*tensors[i]) for i in islice(order, steps)], axis=0)
        losses = {"loss": float(sums[0] / sums[1]), "val_loss": float(sums[2] / sums[3])}
        return losses | {"steps": float(optimizer.iterations)}

    # The last epoch is kept: each sees other timings, so their losses cannot be compared closely.
    history = run_epochs(network, run_epoch, _EPOCHS, _EPOCHS, "steps", progress)
    weights = network.arrays()
    once = list(dealer.batches(settings.batch_size, to_train=False))
    forest = _fit_forest(weights, once, settings.trees, seed)
    calibration = calibrate(weights, forest, once)
    steered = len({each.template for each in timings if each.settings})
    model = RunTimeModel(weights, forest, calibration, len(timings), history, steered)
    model.savings = savings_of(timings)
    model.corrections = corrections(model, examples)
    return model


def _fit_forest(
    weights: Any, parts: list[tuple[list[Example], Targets]], trees: int, seed: int
) -> Forest:
    """A booster beside each network, which learns from the same timings.

    Trees cannot learn "longer than this", so the network says how long a cut-off run takes.
    """
    examples, logs = [each for part, _ in parts for each in part], []
    for part, targets in parts:
        expected = forward(weights, batch_of([each.plan for each in part]))[0]
        logs.append(np.where(targets.finished, targets.logs, np.maximum(targets.logs, expected)))
    taught, boosters = np.hstack([targets.taught > 0 for _, targets in parts]), []
    for member, (seen, own) in enumerate(zip(taught, np.hstack(logs), strict=True)):
        known = list(compress(examples, seen))
        booster = fit_booster(known, own[seen], seed + member, max_iter=trees, **_BOOSTER)
        boosters.append((booster, [member]))
    return forest_of(boosters, np.zeros(len(boosters)))


def _unlikeliness(errors: Any, scales: Any, finished: Any) -> Any:
    """The negative log-likelihood of logistic errors. A cut-off run says only "longer than"."""
    z = errors / scales
    return tf.nn.softplus(z) + finished * (tf.nn.softplus(-z) + tf.math.log(scales))


def _losses(outputs: Any, batch: PlanBatch, targets: Targets) -> tuple[Any, Any]:
    """What to minimize, and the logarithm of the q-error, each as [member, plan].

    The history shows the second. The first also grows with a confidence that calibration corrects.
    """
    logs, scales = plan_outputs(outputs, batch, keras.ops)
    errors = targets.logs - logs
    of_times = _unlikeliness(errors, scales, targets.finished)
    # What two plans of one query get wrong alike does not change which is faster.
    apart = errors - tf.gather(errors, targets.rivals, axis=1)
    paired = tf.cast(targets.rivals != tf.range(tf.size(targets.rivals)), tf.float32)
    of_ranks = paired * _unlikeliness(apart, _PAIR_SCALE, targets.finished)
    missed = tf.reduce_sum(tf.sqrt(0.1 + (outputs[:, :, 2:] - targets.surprises) ** 2), axis=2)
    of_rows = tf.matmul(missed * targets.counted, batch.members, transpose_b=True)
    sizes = tf.maximum(errors, -errors * targets.finished)
    evenness = tf.stop_gradient(scales / _PAIR_SCALE) ** _EVENNESS
    return evenness * of_times + of_ranks + _ROWS_WEIGHT * of_rows, sizes


def _compile(
    network: _Network, settings: NetworkSettings, steps: int, sample: tuple[PlanBatch, Targets]
) -> tuple[Any, Any]:
    warmup = {"warmup_target": settings.learning_rate, "warmup_steps": steps // 20}
    schedule = keras.optimizers.schedules.CosineDecay(0.0, steps - steps // 20, 0.02, **warmup)
    optimizer = keras.optimizers.AdamW(
        schedule, weight_decay=settings.weight_decay, global_clipnorm=1.0
    )
    optimizer.build(network.trainable_weights)

    def learn(*arrays: Any) -> Any:
        batch, targets = (
            PlanBatch(*arrays[: len(PlanBatch._fields)]),
            Targets(*arrays[len(PlanBatch._fields) :]),
        )
        with tf.GradientTape() as tape:
            losses, sizes = _losses(network.call(batch, training=True), batch, targets)
            loss = tf.reduce_sum(losses * targets.taught) / settings.batch_size
        optimizer.apply(tape.gradient(loss, network.trainable_weights))
        shares = (targets.taught, targets.held_out)
        return tf.stack([tf.reduce_sum(each * share) for share in shares for each in (sizes, 1)])

    batch, targets = sample
    sized = [tf.TensorSpec([None, *each.shape[1:]], each.dtype) for each in batch[:-1]]
    free = [tf.TensorSpec([None] * each.ndim, each.dtype) for each in (batch.members, *targets)]
    return tf.function(learn, autograph=False).get_concrete_function(*sized, *free), optimizer
