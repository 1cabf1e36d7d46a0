"""A trained graph model. It runs on ONNX Runtime, and holds no data from any database."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plancast.folders import read_folder, write_folder
from plancast.models.graph.ranking import Calibration, probabilities
from plancast.models.training import History
from plancast.planner.candidates import CandidatePlan
from plancast.planner.planner import Planner, Search
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.vectorizers.graph import Slate, batch_of, vectorize_all

# Few enough that their graphs and plans die young, which spares the garbage collector.
_BATCH_SIZE = 8
_VERSION = 1


class Metadata(NamedTuple):
    settings: dict[str, Any]
    calibration: Calibration
    history: History


class Ranking(NamedTuple):
    query: Query
    search: Search
    candidates: list[tuple[CandidatePlan, float]]  # likeliest first, with its chance of being exact
    competitive: float  # the chance that the cheapest costs little more than PostgreSQL's own


@dataclass(eq=False)
class GraphModel:
    stored: Metadata
    exported: bytes
    weights: list[Any]  # the Keras network's, to train further from

    @property
    def history(self) -> History:
        return self.stored.history

    @property
    def trainable_weights(self) -> int:
        return sum(math.prod(each.shape) for each in self.weights if each.dtype.kind == "f")

    def rank_all(
        self, planner: Planner, queries: Iterable[tuple[str, Catalog]]
    ) -> Iterator[Ranking | QueryError]:
        """Each query's candidates in order of likelihood, or else why it has none."""
        queries = iter(queries)
        while results := vectorize_all(planner, islice(queries, _BATCH_SIZE)):
            choices = [result[1] for result in results if not isinstance(result, QueryError)]
            judged = self._judge(choices) if choices else iter(())
            for result in results:
                if isinstance(result, QueryError):
                    yield result
                    continue
                (query, choice), (chances, competitive) = result, next(judged)
                scored = zip(choice.candidates, chances, strict=False)
                ranked = sorted(scored, key=lambda each: -each[1])
                yield Ranking(query, choice.search, ranked, competitive)

    def _judge(self, choices: Sequence[Slate]) -> Iterator[tuple[list[float], float]]:
        (outputs,) = self._session.run(None, batch_of(choices)._asdict())
        exact, competitive = probabilities(outputs, self.stored.calibration)
        return zip(exact.tolist(), competitive.tolist(), strict=True)

    def save(self, folder: Path | str) -> None:
        arrays = {str(i): each for i, each in enumerate(self.weights)}
        arrays["onnx"] = np.frombuffer(self.exported, np.uint8)
        write_folder(folder, "graph", _VERSION, self.stored._asdict(), arrays)

    @classmethod
    def load(cls, folder: Path | str) -> "GraphModel":
        data, arrays = read_folder(folder, "graph", _VERSION)
        exported = arrays.pop("onnx").tobytes()
        stored = Metadata(data["settings"], Calibration(*data["calibration"]), data["history"])
        return cls(stored, exported, [arrays[str(i)] for i in range(len(arrays))])

    @cached_property
    def _session(self) -> Any:
        return open_session(self.exported)


def open_session(exported: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at the import.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # The matrices are so small that handing them to threads costs more than it saves.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(exported, options, ["CPUExecutionProvider"])
