"""Train the graph model on queries and PostgreSQL's plans for them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import bdtr

from plancast.models.backend import keras, make_repeatable, tf
from plancast.models.graph.labels import labels_for
from plancast.models.graph.model import GraphModel, Metadata
from plancast.models.graph.network import SIGNATURE, GraphNetwork, export
from plancast.models.graph.ranking import NEVER, Calibration, probabilities, restrained
from plancast.models.graph.settings import GraphSettings
from plancast.models.training import Progress, epoch_metrics, run_epochs
from plancast.planner.planner import Planner
from plancast.plans.tree import read_plan
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.vectorizers.graph import CANDIDATES, Batch, batch_of, vectorize_all

if TYPE_CHECKING:
    import pandas as pd

Labelled = tuple[Batch, NDArray[np.float32]]

_SIGNIFICANCE = 0.01  # strict, since many leads are tried


def train_graph_model(
    training: "pd.DataFrame",
    validation: "pd.DataFrame",
    catalog: Catalog,
    settings: GraphSettings,
    seed: int,
    progress: Progress | None = None,
) -> GraphModel:
    """The frames need the columns `database`, `sql` and `plan`. `progress` counts queries."""
    make_repeatable(seed)
    rng = np.random.default_rng(seed)
    planner = Planner(catalog)
    frames = [frame.drop_duplicates(["database", "sql"]) for frame in (training, validation)]
    done, total = 0, sum(map(len, frames))

    def batches(frame: "pd.DataFrame") -> Iterator[Labelled]:
        nonlocal done
        rows = frame[["database", "sql", "plan"]].to_numpy()[rng.permutation(len(frame))]
        for start in range(0, len(rows), settings.batch_size):
            part = rows[start : start + settings.batch_size]
            results = vectorize_all(planner, ((sql, catalog.of(name)) for name, sql, _ in part))
            labelled = [
                (result[1], labels_for(result[1], read_plan(plan)))
                for result, (_, _, plan) in zip(results, part, strict=True)
                if not isinstance(result, QueryError)
            ]
            done += len(part)
            if progress:
                progress(done, total)
            if labelled:
                choices, labels = zip(*labelled, strict=True)
                yield batch_of(choices), np.stack(labels)

    taught, held_out = (list(batches(frame)) for frame in frames)
    network = GraphNetwork(settings)
    learn, check = _compile(network, settings, settings.max_epochs * len(taught))

    def run_epoch() -> dict[str, float]:
        learned = [learn(*taught[i]) for i in rng.permutation(len(taught))]
        return epoch_metrics(learned, [check(*batch) for batch in held_out])

    history = run_epochs(network, run_epoch, settings.max_epochs, settings.patience)
    outputs = np.concatenate([network(batch) for batch, _ in held_out])
    calibration = _calibrate(outputs, np.concatenate([labels for _, labels in held_out]))
    stored = Metadata(settings.model_dump(), calibration, history)
    return GraphModel(stored, export(network), network.get_weights())


def _totals(outputs: Any, labels: Any) -> Any:
    """Sums over the queries: loss, plans exactly right, and queries."""
    logits, nearest = outputs[:, :CANDIDATES], labels[:, :CANDIDATES]
    exact = labels[:, CANDIDATES]
    missed = tf.reduce_logsumexp(logits, 1) - tf.reduce_logsumexp(logits - 1e4 * (1 - nearest), 1)
    judged = tf.nn.sigmoid_cross_entropy_with_logits(
        labels[:, CANDIDATES:], outputs[:, CANDIDATES:]
    )
    # Where no candidate is right, which one comes nearest is partly chance.
    losses = missed * (0.3 + 0.7 * exact) + tf.reduce_mean(judged, 1)
    right = exact * tf.gather(nearest, tf.argmax(logits, 1), batch_dims=1)
    return tf.stack([tf.reduce_sum(each) for each in (losses, right, tf.ones_like(right))])


def _compile(network: GraphNetwork, settings: GraphSettings, steps: int) -> tuple[Any, Any]:
    schedule = keras.optimizers.schedules.CosineDecay(settings.learning_rate, steps, alpha=0.05)
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=0.05, global_clipnorm=1.0)
    optimizer.build(network.trainable_weights)

    def learn(batch: Batch, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            sums = _totals(network(batch, training=True), labels)
            loss = sums[0] / settings.batch_size
        gradients = tape.gradient(loss, network.trainable_weights)
        optimizer.apply([tf.convert_to_tensor(each) for each in gradients])
        return sums

    def check(batch: Batch, labels: Any) -> Any:
        return _totals(network(batch), labels)

    signature = [Batch(*SIGNATURE), tf.TensorSpec([None, CANDIDATES + 2], tf.float32)]
    return (
        tf.function(learn, input_signature=signature, autograph=False),
        tf.function(check, input_signature=signature, autograph=False),
    )


def proven_lead(outputs: NDArray[np.float32], labels: NDArray[np.float32]) -> float:
    """The lead above which overruling the costs gains most, if a sign test shows that it gains.

    Only an overruling that gives PostgreSQL's exact plan is a win. Any other may have spoilt the
    answer to some task, and counts as a loss.
    """
    logits = outputs[:, :CANDIDATES].astype(np.float64)
    leads, first = logits.max(axis=1) - logits[:, 0], logits.argmax(axis=1)
    won = labels[np.arange(len(first)), first] * labels[:, CANDIDATES] > labels[:, 0]
    gains = {NEVER: 0}
    for lead in np.unique([0.0, *leads]):
        count, wins = int((leads > lead).sum()), int(won[leads > lead].sum())
        if count and bdtr(count - wins, count, 0.5) < _SIGNIFICANCE:
            gains[float(lead)] = 2 * wins - count
    return max(gains, key=lambda lead: (gains[lead], lead))


def _calibrate(outputs: NDArray[np.float32], labels: NDArray[np.float32]) -> Calibration:
    """Rescale the logits so that confidences match how often they hold on validation data."""
    lead = proven_lead(outputs, labels)
    first = restrained(outputs[:, :CANDIDATES].astype(np.float64), lead).argmax(axis=1)
    rows = np.arange(len(first))
    truth = np.stack([labels[rows, first] * labels[:, CANDIDATES], labels[:, -1]])
    untouched = np.array(Calibration()[:-1])

    def loss(values: NDArray[np.float64]) -> float:
        exact, competitive = probabilities(outputs, Calibration(*values)._replace(lead=lead))
        claimed = np.clip(np.stack([exact[rows, first], competitive]), 1e-9, 1 - 1e-9)
        surprise = -np.log(np.where(truth > 0, claimed, 1 - claimed)).sum()
        # The pull towards no change keeps a small validation split from claiming certainty.
        return float(surprise + np.square(values - untouched).sum())

    bounds = [(0.1, 10), (0.1, 10), (-10, 10), (0.1, 10), (-10, 10)]
    return Calibration(*map(float, minimize(loss, untouched, bounds=bounds).x))._replace(lead=lead)
