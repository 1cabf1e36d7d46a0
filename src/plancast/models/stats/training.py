"""Train the network to make PostgreSQL's choices, each given the true ones above it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plancast.models.backend import keras, make_repeatable, tf
from plancast.models.stats.choices import (
    LABELS,
    Choices,
    TokenExample,
    batch_of,
    possible_labels,
    possible_splits,
)
from plancast.models.stats.network import IMPOSSIBLE, StatsNetwork, at_place, segment_logsumexp
from plancast.models.stats.settings import StatsSettings
from plancast.models.training import History, Progress, epoch_metrics, run_epochs
from plancast.vectorizers.stats.features import METHODS
from plancast.vectorizers.stats.tokens import Floats, Integers, Tokens


class _Batch(NamedTuple):
    tokens: Tokens
    choices: Choices
    owners: Integers  # [option]: the join that it is an option for
    options: Integers  # [option]: its split
    taken: Integers  # [join]: the option that PostgreSQL took
    possible_labels: Floats


def train_network(
    training: Sequence[TokenExample],
    validation: Sequence[TokenExample],
    settings: StatsSettings,
    seed: int,
    progress: Progress | None = None,
) -> tuple[StatsNetwork, History]:
    make_repeatable(seed)
    rng, size = np.random.default_rng(seed), settings.batch_size
    network = StatsNetwork(settings.width)
    # A few tokens of each query, so that the widest joins do not set the scale.
    network.subjoin_scale.adapt(np.concatenate([each.tokens.subjoins[:20] for each in training]))
    network.split_scale.adapt(np.concatenate([each.tokens.splits[:20] for each in training]))
    held_out = [_batch(validation[i : i + size]) for i in range(0, len(validation), size)]
    starts = range(0, len(training), size)
    learn, check = _compile(network, settings, settings.epochs * len(starts), held_out[0])

    def run_epoch() -> dict[str, float]:
        shuffled = [training[i] for i in rng.permutation(len(training))]
        learned = [learn(_batch(shuffled[i : i + size])) for i in starts]
        return epoch_metrics(learned, [check(batch) for batch in held_out])

    # The schedule is fixed and its last epoch is kept, which has the least training loss. On a
    # small validation split, chance would often favour an epoch whose learning rate is still high.
    epochs = settings.epochs
    return network, run_epochs(network, run_epoch, epochs, epochs, "loss", progress)


def _batch(examples: Sequence[TokenExample]) -> _Batch:
    tokens, choices = batch_of(examples)
    owners, options = possible_splits(tokens, choices.joins)
    taken = np.flatnonzero(options == choices.joins[owners, 3]).astype(np.int32)
    possible = possible_labels(tokens, choices.labels).astype(np.float32)
    possible[np.arange(len(possible)), choices.labels[:, 3]] = 1
    return _Batch(tokens, choices, owners, options, taken, possible)


def _compile(
    network: StatsNetwork, settings: StatsSettings, steps: int, sample: _Batch
) -> tuple[Any, Any]:
    weights, rate = network.trainable_weights, settings.learning_rate
    optimizer = keras.optimizers.Muon(
        keras.optimizers.schedules.PolynomialDecay(rate, steps, rate / 100),
        weight_decay=0.05,
        momentum=0.9,
        adam_lr_ratio=0.5,
        global_clipnorm=1.0,
        # Muon suits hidden layers. It leaves these, the output layers, to AdamW.
        exclude_layers=[each.path for each in weights if each.shape[-1] <= len(LABELS)],
    )
    optimizer.build(weights)

    def learn(batch: _Batch) -> Any:
        with tf.GradientTape() as tape:
            vectors = network.encode(batch.tokens)
            totals, attention_loss = _choice_totals(network, batch, *vectors)
            loss = totals[0] + attention_loss / 2
            loss += settings.estimate_weight * _estimate_loss(network, batch.choices, *vectors)
            readers = network.read_subjoin.first.kernel, network.read_split.kernel
            penalty = sum(tf.reduce_sum(tf.abs(each)) for each in readers)
            loss = loss / settings.batch_size + settings.sparsity * penalty
        optimizer.apply([tf.convert_to_tensor(each) for each in tape.gradient(loss, weights)])
        return totals

    def check(batch: _Batch) -> Any:
        return _choice_totals(network, batch, *network.encode(batch.tokens))[0]

    signature = [
        tf.nest.map_structure(lambda a: tf.TensorSpec((None, *a.shape[1:]), a.dtype), sample)
    ]
    return (
        tf.function(learn, input_signature=signature, autograph=False),
        tf.function(check, input_signature=signature, autograph=False),
    )


def _choice_totals(
    network: StatsNetwork, batch: _Batch, subjoins: Any, splits: Any
) -> tuple[Any, Any]:
    """Sums over the choices: loss, right ones, and all. Then the loss of the attention alone."""
    joins, labels = batch.choices.joins, batch.choices.labels
    count, method = tf.shape(joins)[0], tf.one_hot(joins[:, 4], len(METHODS))
    possible = tf.gather(batch.tokens.splits[:, : len(METHODS)], batch.options)

    def judge(logits: Any) -> tuple[Any, Any]:
        logits += IMPOSSIBLE * (1 - possible)
        true = tf.reduce_sum(tf.gather(logits, batch.taken) * method, 1)
        every = segment_logsumexp(tf.reduce_logsumexp(logits, 1), batch.owners, count)
        best = tf.math.unsorted_segment_max(tf.reduce_max(logits, 1), batch.owners, count)
        return every - true, true >= best

    placed, alone = network.score_joins(splits, tf.gather(joins, batch.owners), batch.options)
    join_losses, joins_right = judge(placed)
    logits = network.score_labels(subjoins, splits, labels)
    logits += IMPOSSIBLE * (1 - batch.possible_labels)
    label_losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels[:, 3], logits)
    losses = tf.concat([join_losses, label_losses], 0)
    right = tf.concat([joins_right, tf.argmax(logits, 1, tf.int32) == labels[:, 3]], 0)
    sums = [tf.reduce_sum(tf.cast(each, tf.float32)) for each in (losses, right, tf.size(right))]
    return tf.stack(sums), tf.reduce_sum(judge(alone)[0])


def _estimate_loss(network: StatsNetwork, choices: Choices, subjoins: Any, splits: Any) -> Any:
    """How far the vectors are from telling each node's costs and rows, as EXPLAIN gave them."""
    joins, labels, join_costs, label_costs = choices

    def distance(outputs: Any, truth: Any) -> Any:
        errors = tf.sqrt(tf.square(3 * outputs + 5 - truth) + 0.01) * [0.3, 1.0, 0.1]
        return tf.reduce_sum(errors * tf.sign(truth[:, 2:]))

    join = tf.concat([tf.gather(splits, joins[:, 3] + 1), tf.one_hot(joins[:, 4], len(METHODS))], 1)
    scan = at_place(tf.gather(subjoins, labels[:, 0]), splits, labels)
    scan = tf.concat([scan, tf.one_hot(labels[:, 3], len(LABELS))], 1)
    return (
        distance(network.subjoin_estimates(tf.gather(subjoins, joins[:, 0])), join_costs)
        + distance(network.join_estimates(join), join_costs)
        + distance(network.scan_estimates(scan), label_costs)
    )
