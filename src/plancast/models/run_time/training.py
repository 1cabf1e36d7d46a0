"""Train the run-time model.

The templates are dealt into folds, and each of the model's networks never sees one of those. So
every timing both teaches, and tells what error to expect on a new query.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.errors import PlancastError
from plancast.models.backend import keras, make_repeatable, tf
from plancast.models.run_time.model import COVERAGE, Calibration, RunTimeModel, scale_of
from plancast.models.run_time.network import Batch, batch_of, forward, shapes
from plancast.models.run_time.settings import NetworkSettings
from plancast.models.run_time.timings import FEWEST_TEMPLATES, Example, Timing, examples_of
from plancast.models.training import Progress, run_epochs
from plancast.sql.catalog import Catalog

_EPOCHS = 15
_MOST_PASSES = 150  # over a small set of timings
_PLANS_TOGETHER = 8  # of one query in a batch
_FEWEST_TO_CALIBRATE = 40
_GIVEN_SHARE = 0.5  # of the weight, at least, however many queries were generated
_PAIR_SCALE = 0.3  # of the error in the logarithm of two plans' ratio
_SHORTEST_MS = 0.01


class _Targets(NamedTuple):
    logs: Any  # [plan], of its time
    finished: Any  # [plan]
    taught: Any  # [member, plan], its weight; 0 for the member that must not see it
    held_out: Any  # [member, plan], the opposite
    rivals: Any  # [plan], another plan of its query that finished, or else itself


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

    def call(self, batch: Batch, training: bool = False) -> tuple[Any, Any]:
        if training:
            noise = keras.random.normal(tf.shape(batch.nodes), 0, self.noise, seed=self.seeds)
            batch = batch._replace(nodes=batch.nodes + noise * self.scaling["deviation"])
        return forward({**self.learned, **self.scaling}, batch, keras.ops)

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
    if (
        count := len({e.timing.template for e in examples if e.timing.finished})
    ) < FEWEST_TEMPLATES:
        raise PlancastError(
            f"Only {count} different queries ran to their end, and learning run times takes "
            f"{FEWEST_TEMPLATES}. Measure for longer, or give more queries."
        )
    make_repeatable(seed)
    rng = np.random.default_rng(seed)
    parts = list(_batches(examples, settings, rng))
    batches = [(batch_of([each.plan for each in part]), targets) for part, targets in parts]
    network = _Network(np.concatenate([batch.nodes for batch, _ in batches]), settings)
    steps = math.ceil(min(settings.steps, _MOST_PASSES * len(batches)) / _EPOCHS)
    learn = _compile(network, settings, steps * _EPOCHS, batches[0])
    tensors = tf.nest.map_structure(tf.constant, batches)
    order = chain.from_iterable(map(rng.permutation, repeat(len(batches))))

    def run_epoch() -> dict[str, float]:
        sums = np.sum([learn(*tensors[i]) for i in islice(order, steps)], axis=0)
        return {"loss": float(sums[0] / sums[1]), "val_loss": float(sums[2] / sums[3])}

    history = run_epochs(network, run_epoch, _EPOCHS, _EPOCHS, progress=progress)
    weights = network.arrays()
    calibration = _calibrate(weights, parts)
    return RunTimeModel(weights, calibration, sum(not e.plan.modelled for e in examples), history)


def _batches(
    examples: Sequence[Example], settings: NetworkSettings, rng: np.random.Generator
) -> Iterator[tuple[list[Example], _Targets]]:
    """Batches in which the plans of one query lie together, so that they can be compared."""
    groups: dict[tuple[str, bool], list[Example]] = defaultdict(list)
    for i in rng.permutation(len(examples)):
        groups[examples[i].timing.template, examples[i].plan.modelled].append(examples[i])
    templates = {name: group[0].timing.generated for (name, _), group in groups.items()}
    folds = {
        name: i % settings.members for i, name in enumerate(sorted(templates, key=templates.get))
    }  # type: ignore[arg-type]
    kinds = Counter(templates.values())
    generated = min((1 / _GIVEN_SHARE - 1) * kinds[False] / max(kinds[True], 1), 1) or 1
    runs = [
        (group[start : start + _PLANS_TOGETHER], len(group))
        for group in groups.values()
        for start in range(0, len(group), _PLANS_TOGETHER)
    ]
    part: list[Example] = []
    weights: list[float] = []
    rivals: list[int] = []
    for left, i in enumerate(rng.permutation(len(runs)), 1 - len(runs)):
        run, size = runs[i]
        finished = [len(part) + at for at, each in enumerate(run) if each.timing.finished]
        for each in run:
            rivals.append(rng.choice([at for at in finished if at != len(part)] or [len(part)]))
            # A query with many plans teaches more than one with a single plan, but not that much.
            weights.append((generated if each.timing.generated else 1) / math.sqrt(size))
            part.append(each)
        if len(part) >= settings.batch_size or not left:
            unseen = np.arange(settings.members)[:, None] == [
                folds[e.timing.template] for e in part
            ]
            yield (
                part,
                _Targets(
                    np.log([max(e.timing.ms, _SHORTEST_MS) for e in part], dtype=np.float32),
                    np.array([each.timing.finished for each in part], np.float32),
                    (~unseen * weights).astype(np.float32),
                    (unseen * weights).astype(np.float32),
                    np.array(rivals, np.int32),
                ),
            )
            part, weights, rivals = [], [], []


def _surprise(errors: Any, scales: Any, finished: Any) -> Any:
    """The negative log-likelihood of logistic errors. A cut-off run says only "longer than"."""
    z = errors / scales
    return tf.nn.softplus(z) + finished * (tf.nn.softplus(-z) + tf.math.log(scales))


def _compile(network: _Network, settings: NetworkSettings, steps: int, sample: Any) -> Any:
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0,
        steps - steps // 20,
        0.02,
        warmup_target=settings.learning_rate,
        warmup_steps=steps // 20,
    )
    optimizer = keras.optimizers.AdamW(
        schedule, weight_decay=settings.weight_decay, global_clipnorm=1.0
    )
    optimizer.build(network.trainable_weights)

    def learn(batch: Batch, targets: _Targets) -> Any:
        paired = tf.cast(targets.rivals != tf.range(tf.size(targets.rivals)), tf.float32)
        with tf.GradientTape() as tape:
            logs, scales = network.call(batch, training=True)
            errors = targets.logs - logs
            # What two plans of one query get wrong alike does not change which is faster.
            apart = errors - tf.gather(errors, targets.rivals, axis=1)
            losses = _surprise(errors, scales, targets.finished)
            losses += paired * _surprise(apart, _PAIR_SCALE, targets.finished)
            loss = tf.reduce_sum(losses * targets.taught) / settings.batch_size
        optimizer.apply(tape.gradient(loss, network.trainable_weights))
        sums = (
            losses * targets.taught,
            targets.taught,
            losses * targets.held_out,
            targets.held_out,
        )
        return tf.stack([tf.reduce_sum(each) for each in sums])

    batch, targets = sample
    sized = [tf.TensorSpec([None, *each.shape[1:]], each.dtype) for each in batch[:-1]]
    free = [tf.TensorSpec([None] * each.ndim, each.dtype) for each in (batch.members, *targets)]
    signature = [Batch(*sized, free[0]), _Targets(*free[1:])]
    return tf.function(learn, input_signature=signature, autograph=False)


def _calibrate(weights: Any, parts: list[tuple[list[Example], _Targets]]) -> Calibration:
    """Size the interval by each timing's error under the network that never saw it."""
    columns = []
    for part, targets in parts:
        logs, scales = forward(weights, batch_of([each.plan for each in part]))
        errors = targets.logs - (logs * (targets.held_out > 0)).sum(axis=0)
        apart = errors - errors[targets.rivals]
        scale = scale_of(logs, scales)
        paired = (targets.rivals != np.arange(len(part))) * targets.finished
        kinds = np.transpose([(each.plan.modelled, each.timing.generated) for each in part])
        # A run that was cut off before its estimate shows no error.
        errors = np.where(targets.finished, abs(errors), np.maximum(errors, 0))
        both = np.hypot(scale, scale[targets.rivals])
        weight = targets.held_out.sum(axis=0)
        columns.append([errors, scale, abs(apart) / both, paired, weight, *kinds])
    errors, scale, ratios, paired, weight, modelled, generated = np.concatenate(columns, axis=1)

    def typical(rows: Any) -> Any:
        given = rows & (generated == 0)
        return given if given.sum() >= _FEWEST_TO_CALIBRATE else rows

    views = typical(modelled == 0), typical(modelled == modelled.max())
    reach, own_reach = (_quantile((errors / scale)[rows], weight[rows]) for rows in views)
    pairs, ratios = paired > 0, ratios / np.where(modelled, own_reach, reach)
    pair_reach = (
        _quantile(ratios[pairs], weight[pairs]) if pairs.sum() >= _FEWEST_TO_CALIBRATE else 1
    )
    # Nine in ten logistic errors lie within this many scales.
    within = math.log((1 + COVERAGE) / (1 - COVERAGE))
    return Calibration(reach, own_reach, pair_reach / within, math.exp(np.median(errors[views[1]])))


def _quantile(scores: Any, weights: Any) -> float:
    """The conformal quantile, which is a little higher the fewer the scores are."""
    share = min(COVERAGE * (1 + 1 / len(scores)), 1)
    return max(float(np.quantile(scores, share, weights=weights, method="inverted_cdf")), 0.01)
