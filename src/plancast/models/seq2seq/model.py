"""A trained sequence model: prediction, attention maps, saving and loading."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from plancast.folders import read_folder, write_folder
from plancast.models.backend import tf
from plancast.models.seq2seq.batches import by_length, padded
from plancast.models.seq2seq.codec import Codec, SourceIds, read_source
from plancast.models.seq2seq.grammar import PLAN_GRAMMARS, AnyTokens, Grammar, Labels, Permutation
from plancast.models.seq2seq.layers import Tensor
from plancast.models.seq2seq.network import SOURCES, DecoderState, Memory, Network
from plancast.models.seq2seq.search import Beam
from plancast.models.seq2seq.settings import Seq2SeqSettings
from plancast.models.seq2seq.tree_grammar import TreeGrammar
from plancast.models.training import History

if TYPE_CHECKING:
    import pandas as pd

_VERSION = 1
_BATCH_SIZE = 256


@dataclass(eq=False)
class Seq2SeqModel:
    task: str
    codec: Codec
    network: Network
    labels: dict[str, list[str]]  # operator_impl: those of each operator kind, commonest first
    stretch: float  # the most output steps that an input token led to in training
    history: History

    @property
    def trainable_weights(self) -> int:
        return sum(math.prod(weight.shape) for weight in self.network.trainable_weights)

    def predict(self, examples: "pd.DataFrame") -> list[list[str]]:
        """Free-running decoding from the columns `input` and `kinds`."""
        inputs = list(zip(examples["input"], examples["kinds"], strict=True))
        distinct = list(dict.fromkeys(inputs))
        sources = [read_source(*each, self.network.settings.words_only) for each in distinct]
        # The encoder's links cost the square of an input's length.
        lengths = np.array([[len(source.tokens)] * 2 for source in sources]).reshape(-1, 2)
        outputs: dict[tuple[str, str], list[str]] = {}
        for batch in by_length(lengths, _BATCH_SIZE):
            found = self._search([sources[i] for i in batch])
            outputs.update(zip((distinct[i] for i in batch), found, strict=True))
        return [list(outputs[each]) for each in inputs]

    def attention(self, example: Any) -> tuple[list[str], list[str], np.ndarray]:
        """For a row of examples: input tokens, predicted steps, and weights [step, token]."""
        source = read_source(example["input"], example["kinds"], self.network.settings.words_only)
        steps = self.codec.phrases.shorten(self._search([source])[0])
        target = self.codec.encode_target(steps, source)[None]
        memory, state = self._remember([source])
        _, weights, _ = self.network.decode(target[..., 0], target[..., 1], memory, state)
        return source.tokens, steps, weights.numpy()[0, : len(steps)]

    def save(self, folder: Path | str) -> None:
        vectors = self.network.input_vectors
        data = {
            "task": self.task,
            "settings": self.network.settings.model_dump(),
            "width": vectors.shape[1],
            "frozen": not vectors.trainable,
            "codec": self.codec.to_data(),
            "labels": self.labels,
            "stretch": self.stretch,
            "history": self.history,
        }
        weights = {str(i): each for i, each in enumerate(self.network.get_weights())}
        write_folder(folder, "seq2seq", _VERSION, data, weights)

    @classmethod
    def load(cls, folder: Path | str) -> "Seq2SeqModel":
        data, weights = read_folder(folder, "seq2seq", _VERSION)
        codec = Codec.from_data(data["codec"])
        network = Network(codec, data["width"], data["frozen"], Seq2SeqSettings(**data["settings"]))
        network.set_weights([weights[str(i)] for i in range(len(weights))])
        return cls(data["task"], codec, network, data["labels"], data["stretch"], data["history"])

    def _grammar(self, source: SourceIds) -> Grammar:
        if not self.network.settings.constrained:
            return AnyTokens()
        if self.task == "operator_impl":
            return Labels(source.kinds, self.labels)
        if self.task == "operator_order":
            return Permutation(source.names)
        return TreeGrammar(source.tokens) if self.task == "full_plan" else PLAN_GRAMMARS[self.task]

    def _search(self, sources: list[SourceIds]) -> list[list[str]]:
        beams = [
            Beam(
                row,
                self.codec.choices(source),
                self._grammar(source),
                self.network.settings.beam_width,
                max_steps=math.ceil(self.stretch * len(source.tokens)) + len(source.kinds),
            )
            for row, source in enumerate(sources)
        ]
        memory, state = self._remember(sources)
        while live := [(row, each) for row, beam in enumerate(beams) for each in beam.live]:
            ids = self.codec.steps.ids(each.steps[-1] for _, each in live)
            rest = [(each.last_class, row, each.parent) for row, each in live]
            costs, state = self._step(tf.constant(np.c_[ids, rest], tf.int32), memory, state)
            costs, first = np.array(costs), 0
            for beam in beams:
                if count := len(beam.live):
                    beam.extend(costs[first : first + count], first)
                    first += count
        return [beam.result() for beam in beams]

    def _remember(self, sources: list[SourceIds]) -> tuple[Memory, DecoderState]:
        return self._encode(tf.constant(padded(list(map(self.codec.encode_source, sources)))))

    @cached_property
    def _encode(self) -> Any:
        return tf.function(self.network.encode, autograph=False).get_concrete_function(SOURCES)

    @cached_property
    def _step(self) -> Any:
        def step(
            hypotheses: Tensor, memory: Memory, state: DecoderState
        ) -> tuple[Tensor, DecoderState]:
            ids, classes, inputs, parents = tf.unstack(hypotheses, axis=1)
            memory = Memory(*(tf.gather(each, inputs) for each in memory))
            state = DecoderState(*(tf.gather(each, parents) for each in state))
            chances, _, state = self.network.decode(ids[:, None], classes[:, None], memory, state)
            return -tf.math.log(chances[:, 0]), state

        encoded = tf.nest.map_structure(
            lambda each: tf.TensorSpec(each.shape, each.dtype), self._encode.structured_outputs
        )
        signature = [tf.TensorSpec([None, 4], tf.int32), *encoded]
        return tf.function(step, autograph=False).get_concrete_function(*signature)
