"""Examples a second: plancast's training against the same network under a plain `model.fit`."""

import time
from pathlib import Path

import pandas as pd
import yaml
from experiments import run_on_cosql
from harness import stored

from plancast.models.backend import keras, tf
from plancast.models.seq2seq.batches import padded
from plancast.models.seq2seq.network import Network
from plancast.models.seq2seq.samples import Samples, distinct_pairs
from plancast.models.seq2seq.settings import Seq2SeqSettings
from plancast.models.seq2seq.training import totals, train_seq2seq
from plancast.vectorizers.bow import fit_bow
from plancast.vectorizers.settings import BowSettings

CONFIGURATION = Path(__file__).parents[1] / "conf/base"
TASK = "operator_impl"


def parameters(topic: str) -> dict:
    return yaml.safe_load((CONFIGURATION / f"parameters_{topic}.yml").read_text(encoding="utf-8"))


def plain_epoch_seconds(network: Network, samples: Samples, batch_size: int) -> float:
    """Every example, padded to the longest."""

    def loss(targets, probabilities):
        targets = tf.cast(targets, tf.int32)
        return totals(probabilities, targets, tf.ones(tf.shape(targets)[0]))[0] / batch_size

    sources, targets = padded(samples.sources), padded(samples.targets)
    network.compile(keras.optimizers.Adam(global_clipnorm=1.0), loss, jit_compile=False)
    network.fit((sources[:99], targets[:99]), targets[:99], batch_size, verbose=0)  # traces
    started = time.perf_counter()
    network.fit((sources, targets), targets, batch_size, verbose=0)
    return time.perf_counter() - started


def measure(setup) -> None:
    run_on_cosql(setup, TASK, [], f"--to-outputs={TASK}/training")
    examples = pd.read_parquet(stored(setup.work, f"{TASK}/training.parquet"))
    values = parameters("modeling")["seq2seq"][TASK]
    settings = Seq2SeqSettings(**values | {"max_epochs": 2, "token_budget": 10**12})
    vectorizer = fit_bow(examples, BowSettings(**parameters("vectorization")["bow"]))

    # Neither side's time includes tracing or validation (but for one example here).
    model = train_seq2seq(examples, examples[:1], vectorizer, TASK, settings, seed=0)
    ours = model.history[-1]["seconds"]
    every = [distinct_pairs(examples[i : i + 1])[0] for i in range(len(examples))]
    network = Network(model.codec, vectorizer.width, False, settings)
    plain = plain_epoch_seconds(network, Samples(every, model.codec, 0, 0), settings.batch_size)

    distinct = len(distinct_pairs(examples))
    print(f"{len(examples)} examples, {distinct} distinct")
    print(f"model.fit: {len(examples) / plain:,.0f} a second")
    print(f"plancast:  {len(examples) / ours:,.0f} a second, {plain / ours:.1f} times as many")
    print(f"counting only distinct ones: {plain / ours * distinct / len(examples):.1f} times")
