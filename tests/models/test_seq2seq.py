from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from plancast.errors import PlancastError
from plancast.models.backend import keras, tf
from plancast.models.seq2seq.batches import padded
from plancast.models.seq2seq.codec import MAX_TOKENS
from plancast.models.seq2seq.layers import ByteDropout, FusedLSTM, backwards, swap
from plancast.models.seq2seq.model import Seq2SeqModel
from plancast.models.seq2seq.samples import NameDropout, Samples, distinct_pairs
from plancast.models.seq2seq.settings import Seq2SeqTasks
from plancast.models.seq2seq.training import train_seq2seq
from plancast.vectorizers.bow import fit_bow
from plancast.vectorizers.cleansing import cleanse
from plancast.vectorizers.glove import fit_glove
from plancast.vectorizers.settings import BowSettings, GloveSettings
from plancast.vectorizers.vocabulary import UNKNOWN

CONFIGURATION = Path(__file__).parents[2] / "conf/base/parameters_modeling.yml"
DEFAULTS = Seq2SeqTasks(**yaml.safe_load(CONFIGURATION.read_text())["seq2seq"])
SMALL = {"units": 32, "attention_units": 16, "batch_size": 8, "learning_rate": 0.02}
THESIS = yaml.safe_load((CONFIGURATION.parents[1] / "thesis/parameters.yml").read_text())
THESIS = THESIS["seq2seq"]["operator_impl"]


def frame(rows):
    return pd.DataFrame(rows, columns=["input", "kinds", "target"]).assign(weight=1.0)


def plans(numbers):
    rows = []
    for n in numbers:
        join = f"a{n}.x{n}-b{n}.y{n}"
        joined = f"inner hash join {join}, seq scan b{n}, hash, seq scan a{n}"
        rows.append((f"join {join}", "join", joined))
        rows.append(
            (f"scan c{n}.z{n} limit", "scan limit", f"limit, seq scan, table scan c{n}.z{n}")
        )
    return frame(rows)


def targets(examples):
    return [cleanse(text) for text in examples["target"]]


@pytest.fixture(scope="module")
def model():
    training = plans(range(40))
    settings = DEFAULTS.full_plan.model_copy(update=SMALL | {"max_epochs": 15})
    vectorizer = fit_bow(training, BowSettings(width=16))
    return train_seq2seq(training, plans(range(40, 44)), vectorizer, "full_plan", settings, seed=0)


def test_names_never_seen_are_copied(model):
    unseen = plans([77, 78, 77])
    assert model.predict(unseen) == targets(unseen)
    assert model.predict(unseen[:0]) == []


def test_history_shows_the_learning(model):
    first, last = model.history[0], model.history[-1]
    assert set(first) == {"loss", "val_loss", "accuracy", "val_accuracy", "seconds"}
    assert last["val_loss"] < first["val_loss"] / 10


def test_attention_rests_on_the_name_being_copied(model):
    inputs, steps, weights = model.attention(plans([77]).iloc[0])
    assert weights.shape == (len(steps), len(inputs))
    assert inputs[weights[steps.index("y77")].argmax()] == "y77"


def test_a_saved_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path)
    loaded, examples = Seq2SeqModel.load(tmp_path), plans([1, 99])
    assert loaded.predict(examples) == model.predict(examples)
    assert np.array_equal(
        loaded.attention(examples.iloc[2])[2], model.attention(examples.iloc[2])[2]
    )
    assert (loaded.history, loaded.trainable_weights) == (model.history, model.trainable_weights)


def test_neither_padding_nor_stepping_changes_the_probabilities(model):
    samples = Samples(distinct_pairs(plans([1])), model.codec, 1, 0)
    network, source, target = model.network, samples.sources[1][None], samples.targets[1][None]
    together = network((padded(samples.sources), padded(samples.targets))).numpy()[1]
    assert len(source[0]) < len(samples.sources[0])
    memory, state = network.encode(tf.constant(source))
    for i in range(target.shape[1]):
        step, _, state = network.decode(target[:, [i], 0], target[:, [i], 1], memory, state)
        np.testing.assert_allclose(step[0, 0], together[i, : step.shape[2]], atol=1e-5)


def test_repeats_and_complexity_weigh(model):
    examples = plans([1]).iloc[[0, 0, 1]].assign(weight=[4.0, 5.0, 1.0])
    join, scan = Samples(distinct_pairs(examples), model.codec, 0.5, 2).weights
    assert join / scan == pytest.approx(9**0.5 / 2**2)


def test_a_hidden_name_is_hidden_from_the_decoder_too(model):
    samples = Samples(distinct_pairs(plans([1])[1:]), model.codec, 1, 0)
    batch = next(samples.batches(1))
    hide = NameDropout(samples, len(model.codec.inputs), strength=1e9)
    _, hidden, _ = hide(batch, np.random.default_rng(0))
    fed = [model.codec.steps.tokens[i] for i in batch[1][hidden[..., 0] == UNKNOWN, 0]]
    assert {"c1", "z1"} <= set(fed)
    assert np.array_equal(hidden[..., 2], batch[1][..., 2])


def test_overlong_examples_are_left_out_of_training(model, caplog):
    long = frame([("scan " + "t.x," * MAX_TOKENS, "scan", "seq scan t")])
    assert (
        len(Samples(distinct_pairs(pd.concat([long, plans([1])])), model.codec, 1, 0).weights) == 2
    )
    assert "Not learning from 1 examples" in caplog.text
    with pytest.raises(PlancastError, match="at most 2000 tokens"):
        Samples(distinct_pairs(long), model.codec, 1, 0)


def test_the_plain_thesis_model_learns_repeats_and_leaves_glove_frozen():
    labels = {"id": "index_scan", "name": "seq_scan"}
    examples = frame(
        [(f"scan t{n}.{column}", "scan", labels[column]) for n in range(16) for column in labels]
    )
    glove = GloveSettings(path=None, width=16, window=2, iterations=10, refinement_epochs=1)
    vectorizer = fit_glove(examples, glove, seed=0)
    settings = DEFAULTS.operator_impl.model_copy(update=SMALL | THESIS)
    first, second = (
        train_seq2seq(examples, examples, vectorizer, "operator_impl", settings, seed=3)
        for _ in range(2)
    )
    assert first.predict(examples) == targets(examples)
    assert np.array_equal(first.network.input_vectors, vectorizer.embeddings["inputs"])
    assert all(map(np.array_equal, first.network.get_weights(), second.network.get_weights()))


def test_the_fused_lstm_has_the_outputs_and_gradients_of_keras():
    fused, reference = FusedLSTM(5, 4), keras.layers.LSTM(4, return_sequences=True)
    reference.build((None, None, 5))
    kernel = fused.kernel.numpy().reshape(9, 4, 4)[:, [0, 2, 1, 3]].reshape(9, 16)
    reference.set_weights([kernel[:5], kernel[5:], np.repeat([0.0, 1.0, 0.0, 0.0], 4)])
    rng = np.random.default_rng(0)
    given = [tf.constant(rng.normal(size=s), tf.float32) for s in ((6, 3, 5), (3, 4), (3, 4))]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(given)
        ours = fused(*given)[0]
        theirs = swap(reference(swap(given[0]), initial_state=given[1:]))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    for pair in zip(tape.gradient(ours, given), tape.gradient(theirs, given), strict=True):
        np.testing.assert_allclose(*pair, atol=1e-5)


def test_the_quick_reversal_and_its_gradient_are_tensorflows():
    values, lengths = tf.random.stateless_normal([5, 3, 2], [0, 1]), tf.constant([5, 1, 3])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(values)
        ours, theirs = backwards(values, lengths), tf.reverse_sequence(values, lengths, 0, 1)
    assert np.array_equal(ours, theirs)
    assert np.array_equal(*(tape.gradient(each, values, values) for each in (ours, theirs)))


def test_dropout_drops_its_share_anew_each_time_and_keeps_the_mean():
    drop, ones = ByteDropout(0.1, seed=0), tf.ones([301, 333])
    first, second = (drop(ones, training=True).numpy() for _ in range(2))
    assert (np.mean(first == 0), first.mean()) == pytest.approx((0.1, 1), abs=0.005)
    assert not np.array_equal(first, second) and np.array_equal(drop(ones), ones)
