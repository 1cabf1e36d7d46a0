"""The LSTM encoder and decoder with concat attention (thesis, 3.3), and their additions."""

from typing import NamedTuple

from plancast.models.backend import dense, keras, tf
from plancast.models.seq2seq.codec import Codec
from plancast.models.seq2seq.layers import (
    ByteDropout,
    ConcatAttention,
    FusedLSTM,
    Tensor,
    backwards,
    equal_pairs,
    mean_over,
    swap,
)
from plancast.models.seq2seq.settings import Seq2SeqSettings
from plancast.vectorizers.vectorizer import VECTOR_LENGTH
from plancast.vectorizers.vocabulary import PAD

# What `Codec` makes, padded into batches.
SOURCES = tf.TensorSpec([None, None, 4], tf.int32)
TARGETS = tf.TensorSpec([None, None, 3], tf.int32)

_COPY_CUES = 3


class Memory(NamedTuple):
    """The encoded input, [batch, input position, ...]."""

    states: Tensor
    keys: Tensor
    present: Tensor  # 0 on padding
    classes: Tensor
    operators: Tensor


class DecoderState(NamedTuple):
    """What the decoder carries from step to step, [batch, ...]."""

    lstm: Tensor  # each layer's hidden state, then its carry
    written: Tensor  # how often each input token has been written
    last: Tensor  # the input positions that hold the token written last
    steps: Tensor


class Network(keras.Model):
    def __init__(self, codec: Codec, width: int, frozen: bool, settings: Seq2SeqSettings) -> None:
        super().__init__()
        self.settings = settings
        self.generated = len(codec.generated)
        units, later = settings.units, [settings.units] * (settings.layers - 1)

        def table(rows: int, trainable: bool) -> keras.Variable:
            spread = keras.initializers.RandomNormal(stddev=VECTOR_LENGTH / width**0.5)
            return self.add_weight(shape=(rows, width), initializer=spread, trainable=trainable)

        self.input_vectors = table(len(codec.inputs), not frozen)
        self.output_vectors = table(len(codec.outputs), not frozen)
        # A phrase is no word, and has no GloVe vector.
        phrases = len(codec.phrases.texts)
        self.phrase_vectors = table(phrases, True) if phrases else None
        self.drop = ByteDropout(settings.dropout)

        directions = 2 if settings.bidirectional else 1
        self.encoder = [
            [FusedLSTM(size, units // directions) for _ in range(directions)]
            for size in [width, *later]
        ]
        self.link = dense(units, units) if settings.link_repeats else None
        shown = units * (settings.copying + settings.align_operators)
        self.decoder = [FusedLSTM(size, units) for size in [width + shown, *later]]
        self.attention = ConcatAttention(units, settings.attention_units)
        self.combine = dense(2 * units, units, activation="tanh")
        self.generate = dense(units, self.generated)
        if settings.copying:
            self.cue_weights = dense(units, _COPY_CUES)
            self.copy_gate = dense(units, 2, activation="softmax")
        self.built = True

    def call(self, batch: tuple[Tensor, Tensor], training: bool = False) -> Tensor:
        """Teacher forcing: the probability of each class at each step."""
        sources, targets = batch
        memory, state = self.encode(sources, training)
        return self.decode(targets[..., 0], targets[..., 1], memory, state, training)[0]

    def encode(self, sources: Tensor, training: bool = False) -> tuple[Memory, DecoderState]:
        ids, firsts, classes, operators = tf.unstack(sources, axis=-1)
        present = tf.cast(ids != PAD, tf.float32)
        lengths = tf.reduce_sum(tf.cast(ids != PAD, tf.int32), axis=1)
        ends = tf.stack([lengths - 1, tf.range(tf.shape(ids)[0])], axis=1)
        states = self._embed(self.input_vectors, tf.transpose(ids), training)
        finals = []
        for depth, directions in enumerate(self.encoder):
            # Padding comes last in either direction, so it reaches no state that is used.
            zeros = tf.zeros([tf.shape(ids)[0], directions[0].units])
            runs = [directions[0](states, zeros, zeros)]
            outputs = runs[0][0]
            if self.settings.bidirectional:
                runs.append(directions[1](backwards(states, lengths), zeros, zeros))
                outputs = tf.concat([outputs, backwards(runs[1][0], lengths)], -1)
            for part in zip(*runs, strict=True):
                finals.append(tf.concat([tf.gather_nd(each, ends) for each in part], -1))
            states = states + outputs if depth and self.settings.residual else outputs
            if self.link is not None and not depth:
                others = equal_pairs(firsts, firsts) * (1 - tf.eye(tf.shape(ids)[1]))
                states += swap(self.link(mean_over(others * present[:, None], swap(states))))
        states = self.drop(swap(states), training=training)
        memory = Memory(states, self.attention.keys(states), present, classes, operators)
        nothing = tf.zeros_like(present)
        return memory, DecoderState(tf.stack(finals, 1), nothing, nothing, tf.zeros_like(lengths))

    def decode(
        self,
        ids: Tensor,
        classes: Tensor,
        memory: Memory,
        state: DecoderState,
        training: bool = False,
    ) -> tuple[Tensor, Tensor, DecoderState]:
        """Feed some steps. Gives class probabilities, attention, and the state after the last.

        Attention does not feed back into the LSTM, so that all steps of a target run at once.
        """
        present = memory.present[:, None]
        vectors = self.output_vectors
        if self.phrase_vectors is not None:
            vectors = tf.concat([vectors, self.phrase_vectors], 0)
        shown = [self._embed(vectors, ids, training)]
        if self.settings.copying:
            # A name is known by where it stands in the input, even if it has no vector.
            matches = equal_pairs(classes, memory.classes) * present
            shown.append(mean_over(matches, memory.states))
        if self.settings.align_operators:
            steps = state.steps[:, None] + tf.range(tf.shape(ids)[1])
            shown.append(mean_over(equal_pairs(steps, memory.operators) * present, memory.states))
        outputs, finals = swap(tf.concat(shown, -1)), []
        initial = tf.unstack(state.lstm, 2 * len(self.decoder), axis=1)
        for depth, layer in enumerate(self.decoder):
            hidden, carry = layer(outputs, *initial[2 * depth : 2 * depth + 2])
            finals += [hidden[-1], carry[-1]]
            outputs = outputs + hidden if depth and self.settings.residual else hidden
        outputs = swap(outputs)
        state = state._replace(lstm=tf.stack(finals, 1), steps=state.steps + tf.shape(ids)[1])

        bias = (present - 1) * 1e9
        if self.settings.copying:
            cues, state = _copy_cues(matches, state)
            weights = tf.split(self.cue_weights(outputs), _COPY_CUES, axis=-1)
            bias += tf.add_n([cue * weight for cue, weight in zip(cues, weights, strict=True)])
        attention = self.attention(outputs, memory.keys, bias)
        combined = self.combine(tf.concat([outputs, tf.matmul(attention, memory.states)], -1))
        combined = self.drop(combined, training=training)
        probabilities = tf.nn.softmax(self.generate(combined))
        if self.settings.copying:
            positions = tf.shape(present)[2]
            copied = tf.matmul(attention, tf.one_hot(memory.classes, self.generated + positions))
            generated = tf.pad(probabilities, [[0, 0], [0, 0], [0, positions]])
            gate = self.copy_gate(combined)
            probabilities = gate[..., :1] * copied + gate[..., 1:] * generated
        return probabilities, attention, state

    def _embed(self, vectors: Tensor, ids: Tensor, training: bool) -> Tensor:
        return self.drop(tf.gather(vectors, ids), training=training)


def _copy_cues(matches: Tensor, state: DecoderState) -> tuple[list[Tensor], DecoderState]:
    """Whether an input token was written already, follows the last one, or the last two."""

    def after(positions: Tensor) -> Tensor:
        return tf.pad(positions, [[0, 0], [0, 0], [1, 0]])[:, :, :-1]

    written = state.written[:, None] + tf.cumsum(matches, axis=1)
    before = tf.concat([state.last[:, None], matches[:, :-1]], axis=1)
    cues = [tf.minimum(written, 1.0), after(matches), after(matches * after(before))]
    return cues, state._replace(written=written[:, -1], last=matches[:, -1])
