"""The network's building blocks."""

from typing import Any

from plancast.models.backend import dense, keras, tf

Tensor = Any


class FusedLSTM(keras.layers.Layer):
    """An LSTM run over a whole sequence by one TensorFlow kernel.

    `keras.layers.LSTM` gives the same outputs from a graph loop, which is slower to trace and run.
    """

    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.units = units
        # Rows: the input, then the hidden state. Columns: input gate, cell, forget and output gate.
        self.kernel = self.add_weight(
            shape=(width + units, 4 * units), initializer="glorot_uniform"
        )
        self.bias = self.add_weight(shape=(4 * units,), initializer="zeros")
        self.built = True

    def call(self, inputs: Tensor, hidden: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
        """The hidden and carry states after every step. Sequences are [time, batch, width]."""
        no_peephole = tf.zeros(self.units)
        # Not BlockLSTMV2: TensorFlow gives it this op's gradient, though their gate orders differ.
        result = tf.raw_ops.BlockLSTM(
            seq_len_max=tf.shape(inputs, tf.int64)[0],
            x=inputs,
            cs_prev=carry,
            h_prev=hidden,
            w=self.kernel,
            wci=no_peephole,
            wcf=no_peephole,
            wco=no_peephole,
            b=self.bias,
            forget_bias=1.0,
            cell_clip=-1.0,
        )
        return result.h, result.cs


class ConcatAttention(keras.layers.Layer):
    """score = v . tanh(W query + U memory), with `U memory` computed once for each input."""

    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.keys = dense(width, units)
        self.queries = dense(width, units)
        self.scale = self.add_weight(shape=(units, 1), initializer="glorot_uniform")
        self.built = True

    def call(self, queries: Tensor, keys: Tensor, bias: Tensor) -> Tensor:
        """The alignment [batch, output, input]. `bias` is added to the scores."""
        joint = tf.tanh(self.queries(queries)[:, :, None] + keys[:, None])
        scores = tf.matmul(tf.reshape(joint, [-1, self.scale.shape[0]]), self.scale)
        return tf.nn.softmax(tf.reshape(scores, tf.shape(joint)[:3]) + bias)


class ByteDropout(keras.layers.Dropout):
    """Dropout that draws a random byte for each value, in a third of the time that a float takes.

    So the rate is rounded to a multiple of 1/256.
    """

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        dropped, size = min(round(256 * self.rate), 255), tf.size(inputs)
        if not (training and dropped):
            return inputs
        seed = tf.cast(self.seed_generator.next(), tf.int64)
        words = tf.random.stateless_uniform([size // 4 + 1], seed, None, None, tf.int32)
        drawn = tf.reshape(tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:size], tf.shape(inputs))
        return inputs * (tf.cast(drawn >= dropped, tf.float32) * (256 / (256 - dropped)))


def backwards(sequences: Tensor, lengths: Tensor) -> Tensor:
    """`tf.reverse_sequence` of [time, batch, width], which is quicker by moving whole rows."""
    steps, batch = tf.range(tf.shape(sequences)[0])[:, None], tf.shape(sequences)[1]
    rows = tf.where(steps < lengths, lengths - 1 - steps, steps) * batch + tf.range(batch)

    def reverse(values: Tensor) -> Tensor:
        return tf.gather(tf.reshape(values, [-1, sequences.shape[2]]), rows)

    # The gradient of a reversal is the same reversal.
    return tf.custom_gradient(lambda values: (reverse(values), reverse))(sequences)


def swap(sequences: Tensor) -> Tensor:
    """Between [batch, time, width] and [time, batch, width]."""
    return tf.transpose(sequences, [1, 0, 2])


def equal_pairs(left: Tensor, right: Tensor) -> Tensor:
    """1 at [batch, i, j] where left[batch, i] equals right[batch, j], else 0."""
    return tf.cast(left[:, :, None] == right[:, None, :], tf.float32)


def mean_over(selection: Tensor, states: Tensor) -> Tensor:
    """For each row of a 0/1 `selection`, the mean of its states; zeros if it selects none."""
    return tf.matmul(selection / tf.maximum(tf.reduce_sum(selection, -1, True), 1.0), states)
