"""The Keras network, and its export for serving."""

from typing import Any

from plancast.models.backend import keras, tf
from plancast.models.graph.settings import GraphSettings
from plancast.vectorizers.graph import (
    CANDIDATE_NUMBERS,
    CANDIDATES,
    NODE_NUMBERS,
    WORD_COUNT,
)

SIGNATURE = [
    tf.TensorSpec([None, NODE_NUMBERS], tf.float32, "numbers"),
    tf.TensorSpec([None, 4], tf.int32, "links"),
    tf.TensorSpec([None, None], tf.int32, "plans"),
    tf.TensorSpec([None, CANDIDATES, 4], tf.int32, "swaps"),
    tf.TensorSpec([None, CANDIDATES, CANDIDATE_NUMBERS], tf.float32, "margins"),
]


class GraphNetwork(keras.Model):
    """Tree convolutions over plan nodes, then a score for each candidate.

    Its output for a query is the candidates' logits, then two logits about the query as a
    whole: that PostgreSQL's plan is among the candidates, and that it is not much cheaper.
    """

    def __init__(self, settings: GraphSettings) -> None:
        super().__init__()
        width = self.width = settings.width

        def dense(
            inputs: int, outputs: int, activation: str | None = "relu", **options: Any
        ) -> Any:
            layer = keras.layers.Dense(outputs, activation, **options)
            layer.build((None, inputs))
            return layer

        self.words = self.add_weight((WORD_COUNT, width), keras.initializers.RandomNormal(0, 0.3))
        self.describe = dense(NODE_NUMBERS, width, None)
        self.convolutions = [dense(3 * width, width) for _ in range(settings.layers)]
        self.summarize = dense(2 * width + CANDIDATE_NUMBERS, width)
        self.compare = dense(3 * width + CANDIDATE_NUMBERS, width)
        # At zero, training starts from the ranking by cost and has to earn each departure.
        self.score = dense(width, 1, None, kernel_initializer="zeros")
        self.judge = dense(2 * width, 2, None)
        self.dropout = keras.layers.Dropout(settings.dropout)
        self.built = True

    def encode(self, numbers: Any, links: Any) -> Any:
        """A vector for each node, from the node and the subtree below it."""
        kind, variant, outer, inner = tf.unstack(links, axis=1)
        nodes = (
            self.describe(numbers) + tf.gather(self.words, kind) + tf.gather(self.words, variant)
        )
        exists = tf.cast(tf.range(tf.shape(numbers)[0]) > 0, tf.float32)[:, None]
        nodes *= exists
        for convolve in self.convolutions:
            around = tf.concat([nodes, tf.gather(nodes, outer), tf.gather(nodes, inner)], 1)
            nodes += convolve(around) * exists
        return nodes

    def call(self, inputs: Any, training: bool = False) -> Any:
        numbers, links, plans, swaps, margins = inputs
        nodes = self.dropout(self.encode(numbers, links), training=training)
        plan = tf.gather(nodes, plans)
        whole = self.summarize(tf.concat([plan[:, 0], tf.reduce_max(plan, 1), margins[:, 0]], 1))
        old, new, other_old, other_new = tf.unstack(tf.gather(nodes, swaps), axis=2)
        context = tf.tile(whole[:, None], [1, CANDIDATES, 1])
        compared = self.compare(tf.concat([old + other_old, new + other_new, context, margins], 2))
        present, cheapest, gap = margins[..., 0], margins[..., 1], margins[..., 2]
        logits = self.score(compared)[..., 0] + 3 * cheapest - 3 * gap - 1e4 * (1 - present)
        rivalry = tf.reduce_max(compared * present[..., None], 1)
        return tf.concat([logits, self.judge(tf.concat([whole, rivalry], 1))], 1)


def export(network: keras.Model, signature: list[Any] = SIGNATURE) -> bytes:
    """The same graph in ONNX, which runs without TensorFlow."""
    import tf2onnx

    serve = tf.function(lambda *inputs: network(inputs), autograph=False)
    model, _ = tf2onnx.convert.from_function(serve, signature, opset=17)
    model.doc_string = model.graph.doc_string = ""
    exported: bytes = model.SerializeToString()
    return exported
