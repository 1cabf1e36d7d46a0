"""Training by teacher forcing, with early stopping."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from plancast.models.backend import keras, make_repeatable, tf
from plancast.models.seq2seq.batches import by_length
from plancast.models.seq2seq.codec import NO_CLASS, Codec
from plancast.models.seq2seq.layers import Tensor
from plancast.models.seq2seq.model import Seq2SeqModel
from plancast.models.seq2seq.network import SOURCES, TARGETS, Network
from plancast.models.seq2seq.samples import (
    Batch,
    NameDropout,
    Samples,
    distinct_pairs,
    labels_by_kind,
)
from plancast.models.seq2seq.settings import Seq2SeqSettings
from plancast.models.training import Progress, epoch_metrics, run_epochs
from plancast.vectorizers.vectorizer import Vectorizer
from plancast.vectorizers.vocabulary import PAD

if TYPE_CHECKING:
    import pandas as pd

_WARM_UP = 0.05  # share of the planned steps


def train_seq2seq(
    training: "pd.DataFrame",
    validation: "pd.DataFrame",
    vectorizer: Vectorizer,
    task: str,
    settings: Seq2SeqSettings,
    seed: int,
    progress: Progress | None = None,
) -> Seq2SeqModel:
    make_repeatable(seed)
    rng = np.random.default_rng(seed)
    pairs, checks = (distinct_pairs(each, settings.words_only) for each in (training, validation))
    codec = Codec.fit([(pair.source, pair.target) for pair in pairs], vectorizer, settings)
    samples = Samples(pairs, codec, settings.repeat_weighting, settings.complexity_weighting)
    held_out = Samples(checks, codec, settings.repeat_weighting, 0)
    hide_names = NameDropout(samples, len(codec.inputs), settings.name_dropout)

    network = Network(codec, vectorizer.width, vectorizer.embeddings is not None, settings)
    if vectorizer.embeddings:
        network.input_vectors.assign(vectorizer.embeddings["inputs"])
        network.output_vectors.assign(vectorizer.embeddings["outputs"])
    epochs = int(np.clip(settings.token_budget // samples.lengths.sum(), 1, settings.max_epochs))
    steps = epochs * len(by_length(samples.lengths, settings.batch_size))
    average = Network(codec, vectorizer.width, vectorizer.embeddings is not None, settings)
    average.set_weights(network.get_weights())
    learn, check = _compile(network, average, steps)

    def run_epoch() -> dict[str, float]:
        batches = (hide_names(batch, rng) for batch in samples.batches(settings.batch_size, rng))
        learned = _sums(learn, batches)
        return epoch_metrics(learned, _sums(check, held_out.batches(settings.batch_size)))

    least = round(settings.earliest_stop * epochs)
    history = run_epochs(
        average, run_epoch, epochs, settings.patience, settings.monitor, progress, least
    )
    labels = labels_by_kind(pairs) if task == "operator_impl" else {}
    stretch = float(np.max(samples.lengths[:, 1] / samples.lengths[:, 0]))
    return Seq2SeqModel(task, codec, average, labels, stretch, history)


def totals(probabilities: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums over the steps that are not padding: loss, steps right, and steps."""
    expected = targets[..., 2]
    counted = tf.cast(targets[..., 0] != PAD, tf.float32) * weights[:, None]
    # A token that can be neither generated nor copied has no class, and nothing to learn from.
    chance = tf.reduce_sum(probabilities * tf.one_hot(expected, tf.shape(probabilities)[2]), -1)
    right = tf.cast(tf.argmax(probabilities, -1, tf.int32) == expected, tf.float32)
    losses = tf.where(expected == NO_CLASS, 0.0, -tf.math.log(chance + 1e-20))
    return tf.stack([tf.reduce_sum(each * counted) for each in (losses, right, 1.0)])


def _compile(network: Network, average: Network, steps: int) -> tuple[Any, Any]:
    """The training and validation steps, each traced once for batches of every shape.

    `average` follows the weights of `network`, and is what gets validated and kept. Without it,
    the noise of a high learning rate stops training early.
    """
    settings, variables = network.settings, network.trainable_weights
    warm_up = int(_WARM_UP * steps)
    schedule = keras.optimizers.schedules.CosineDecay(
        settings.learning_rate / 10,
        steps - warm_up,
        alpha=0.02,
        warmup_target=settings.learning_rate,
        warmup_steps=warm_up,
    )
    optimizer = keras.optimizers.Adam(schedule, beta_2=0.98, global_clipnorm=1.0)
    optimizer.build(variables)

    def learn(sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            sums = totals(network((sources, targets), training=True), targets, weights)
            loss = sums[0] / settings.batch_size
        gradients = tape.gradient(loss, variables)
        optimizer.apply([tf.convert_to_tensor(each) for each in gradients])
        share = tf.maximum(
            1 / (settings.averaging * steps + 1), 1 / tf.cast(optimizer.iterations, tf.float32)
        )
        for mean, variable in zip(average.trainable_weights, variables, strict=True):
            mean.assign_add(share * (variable - mean))
        return sums

    def check(sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        return totals(average((sources, targets)), targets, weights)

    signature = [SOURCES, TARGETS, tf.TensorSpec([None], tf.float32)]
    return (
        tf.function(learn, autograph=False).get_concrete_function(*signature),
        tf.function(check, autograph=False).get_concrete_function(*signature),
    )


def _sums(step: Any, batches: Iterable[Batch]) -> list[Tensor]:
    return [step(*map(tf.constant, batch)) for batch in batches]
