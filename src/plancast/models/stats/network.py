"""The Keras network: each sub-join attends to the ways in which it can be split."""

from typing import Any

from plancast.models.backend import dense, keras, tf
from plancast.models.stats.choices import LABELS, ROLES
from plancast.vectorizers.stats.features import METHODS, SPLIT_NUMBERS, SUBJOIN_NUMBERS
from plancast.vectorizers.stats.tokens import Floats, Integers, Tokens

IMPOSSIBLE = -30.0  # added to the logit of a choice that the inputs rule out
_GROUPS, _GROUP_SIZE = 16, 8


class StatsNetwork(keras.Model):
    """Gives a vector to each sub-join and each split, and scores choices from those vectors."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, place = width, 2 * width + len(ROLES)
        self.subjoin_scale, self.split_scale = Scale(SUBJOIN_NUMBERS), Scale(SPLIT_NUMBERS)
        self.read_subjoin = Perceptron(SUBJOIN_NUMBERS, 2 * width, width)
        self.read_split = dense(SPLIT_NUMBERS, width)
        self.subjoin_maxout = SoftMaxout(SUBJOIN_NUMBERS, width)
        self.split_maxout = SoftMaxout(SPLIT_NUMBERS + 2 * width, width)
        self.as_whole = dense(width, width, use_bias=False)
        self.as_sides = dense(2 * width, width, use_bias=False)
        self.refine = dense(width, width, activation="silu")
        self.attend = dense(width, len(METHODS))
        self.merge = Perceptron(2 * width, 2 * width, width)
        self.join_head = Perceptron(place, width, len(METHODS))
        self.label_head = Perceptron(place, width, len(LABELS))
        # Only training reads these: they guess PostgreSQL's costs and rows.
        self.subjoin_estimates = dense(width, 3)
        self.join_estimates = Perceptron(width + len(METHODS), width, 3)
        self.scan_estimates = Perceptron(place + len(LABELS), width, 3)
        self.built = True

    def encode(self, tokens: Tokens) -> tuple[Any, Any]:
        """The vectors of the sub-joins, and of the splits after a first row for NO_SPLIT."""
        _, sizes, _, sides = tokens
        subjoin_numbers = self.subjoin_scale(tokens.subjoins)
        split_numbers = self.split_scale(tokens.splits)
        own = self.read_subjoin(subjoin_numbers) + self.subjoin_maxout(subjoin_numbers)
        read = self.read_split(split_numbers) + tf.gather(self.as_whole(own), sides[:, 0])
        impossible = IMPOSSIBLE * (1 - tokens.splits[:, : len(METHODS)])
        largest = tf.reduce_max(tf.concat([sizes, [1]], 0))
        ends = tf.searchsorted(sizes, tf.range(largest + 1), "right")
        split_ends = tf.searchsorted(sides[:, 0], ends)

        def add_size(size: Any, subjoins: Any, splits: Any) -> tuple[Any, Any, Any]:
            first, end = ends[size - 1], ends[size]
            these = slice(split_ends[size - 1], split_ends[size])
            owners = sides[these, 0] - first
            parts = tf.reshape(tf.gather(subjoins, sides[these, 1:]), [-1, 2 * self.width])
            values = read[these] + self.as_sides(parts)
            values += self.split_maxout(tf.concat([split_numbers[these], parts], 1))
            values += self.refine(tf.nn.silu(values))
            logits = tf.reduce_logsumexp(self.attend(values) + impossible[these], 1)
            totals = segment_logsumexp(logits, owners, end - first)
            attention = tf.exp(logits - tf.gather(totals, owners))
            seen = tf.math.unsorted_segment_sum(values * attention[:, None], owners, end - first)
            made = own[first:end] + self.merge(tf.concat([seen, own[first:end]], 1))
            return size + 1, tf.concat([subjoins, made], 0), tf.concat([splits, values], 0)

        vectors = tf.TensorShape([None, self.width])
        _, subjoins, splits = tf.while_loop(
            lambda size, *_: size <= largest,
            add_size,
            (2, own[: ends[1]], tf.zeros([1, self.width])),
            shape_invariants=(tf.TensorShape([]), vectors, vectors),
        )
        return subjoins, splits

    def score_joins(self, splits: Any, places: Any, options: Any) -> tuple[Any, Any]:
        """Each option's logits by method: at its place, and as the attention had them."""
        vectors = tf.gather(splits, options + 1)
        alone = self.attend(vectors)
        return alone + self.join_head(at_place(vectors, splits, places)), alone

    def score_labels(self, subjoins: Any, splits: Any, places: Any) -> Any:
        return self.label_head(at_place(tf.gather(subjoins, places[:, 0]), splits, places))


class NetworkScorer:
    def __init__(self, network: StatsNetwork, tokens: Tokens) -> None:
        self.network = network
        self.subjoins, self.splits = network.encode(Tokens(*map(tf.constant, tokens)))

    def joins(self, places: Integers, splits: Integers) -> Floats:
        return self.network.score_joins(self.splits, places, splits)[0].numpy()

    def labels(self, places: Integers) -> Floats:
        return self.network.score_labels(self.subjoins, self.splits, places).numpy()


def at_place(vectors: Any, splits: Any, places: Any) -> Any:
    """Some vectors, each beside the split above it and its role there."""
    above, roles = tf.gather(splits, places[:, 1] + 1), tf.one_hot(places[:, 2], len(ROLES))
    return tf.concat([vectors, above, roles], 1)


def segment_logsumexp(values: Any, segments: Any, count: Any) -> Any:
    top = tf.stop_gradient(tf.math.unsorted_segment_max(values, segments, count))
    shares = tf.exp(values - tf.gather(top, segments))
    return top + tf.math.log(tf.math.unsorted_segment_sum(shares, segments, count))


class Scale(keras.layers.Layer):
    """Standardizes inputs. The floor under their spread keeps a rare flag from shouting."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.mean = self.add_weight((inputs,), "zeros", trainable=False)
        self.spread = self.add_weight((inputs,), "ones", trainable=False)

    def adapt(self, rows: Floats) -> None:
        if len(rows):
            self.set_weights([rows.mean(axis=0), rows.std(axis=0).clip(min=0.3)])

    def call(self, inputs: Any) -> Any:
        return (inputs - self.mean) / self.spread


class Perceptron(keras.layers.Layer):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first, self.last = dense(inputs, hidden, activation="silu"), dense(hidden, outputs)

    def call(self, inputs: Any) -> Any:
        return self.last(self.first(inputs))


class SoftMaxout(keras.layers.Layer):
    """Log-sum-exp over groups of linear units: on logarithms, it can learn sums of products."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        small = keras.initializers.VarianceScaling(0.3)
        self.first = dense(inputs, _GROUP_SIZE * _GROUPS, kernel_initializer=small)
        self.last = dense(_GROUPS, outputs)

    def call(self, inputs: Any) -> Any:
        # Scaling divided the logarithms by about 3.
        units = tf.reshape(3 * self.first(inputs), [-1, _GROUP_SIZE, _GROUPS])
        return self.last(tf.reduce_logsumexp(units, 1) / 3 - 0.7)
