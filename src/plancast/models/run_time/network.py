"""The network's arithmetic, written once for Keras to train and for NumPy to serve.

A plan's time is the sum of its nodes' times. Each starts from a guess by its rows, which the
network corrects by a factor, from the node and its neighbours in the tree. So a plan far larger
than any that was measured still gets a longer time. Several networks run side by side, on the
first axis.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from plancast.vectorizers.run_time import KINDS, PlanFeatures

_LARGEST_FACTOR = 9.0  # as a logarithm
_SMALLEST_SCALE = 0.02  # Two runs of one plan differ by more.


class PlanBatch(NamedTuple):
    """The nodes of several plans, end to end."""

    kinds: Any  # [node, kind]
    nodes: Any  # [node, feature], with those of its plan
    work: Any  # [node]
    links: Any  # [node, 3]
    linked: Any  # [node, 3, 1], 0 where there is no such neighbour
    lasts: Any  # [node], the last of the nodes below it, which all follow it
    shrink: Any  # [node, 1], of their sum
    members: Any  # [plan, node]


def batch_of(plans: Sequence[PlanFeatures]) -> PlanBatch:
    sizes = [len(each.work) for each in plans]
    owners = np.repeat(np.arange(len(plans)), sizes)
    links = np.concatenate([each.links for each in plans])
    starts = np.cumsum([0, *sizes], dtype=np.int32)[owners, None]
    lasts = np.concatenate([each.ends for each in plans]) + starts[:, 0] - 1
    nodes = np.concatenate([each.nodes for each in plans])
    return PlanBatch(
        np.eye(len(KINDS), dtype=np.float32)[np.concatenate([each.kinds for each in plans])],
        np.concatenate([nodes, np.stack([each.whole for each in plans])[owners]], axis=1),
        np.concatenate([each.work for each in plans]),
        np.maximum(links, 0) + starts,
        (links >= 0).astype(np.float32)[:, :, None],
        lasts,
        (1 / (2 + lasts - np.arange(len(lasts)))).astype(np.float32)[:, None],
        (owners == np.arange(len(plans))[:, None]).astype(np.float32),
    )


def shapes(members: int, features: int, width: int, rounds: int) -> dict[str, tuple[int, ...]]:
    """The weights that are learned. `forward` also reads the features' `mean` and `deviation`."""
    found = {"kind": (len(KINDS), width), "input": (features, width)}
    for turn in range(rounds):
        found |= {f"own_{turn}": (width, width), f"near_{turn}": (4 * width, width)}
    found |= {"kind_output": (len(KINDS), 4), "output": (width, 4)}
    return {name: (members, *shape) for name, shape in found.items()}


def forward(weights: Mapping[str, Any], batch: PlanBatch, ops: Any = np) -> tuple[Any, Any]:
    """The logarithm of each plan's time, and the scale of its error, as [member, plan].

    `ops` is `numpy` or `keras.ops`.
    """
    return plan_outputs(node_outputs(weights, batch, ops), batch, ops)


def plan_outputs(outputs: Any, batch: PlanBatch, ops: Any = np) -> tuple[Any, Any]:
    times = ops.exp(batch.work + outputs[:, :, 0])
    to_plans = ops.transpose(batch.members)
    totals = ops.matmul(times, to_plans)
    # A plan is as uncertain as the nodes that take its time.
    scales = ops.exp(ops.matmul(times * outputs[:, :, 1], to_plans) / totals - 1)
    return ops.log(totals), scales + _SMALLEST_SCALE


def node_outputs(weights: Mapping[str, Any], batch: PlanBatch, ops: Any = np) -> Any:
    """As [member, node, 4], the logarithms of its factor and its uncertainty, and its surprises."""
    nodes = (batch.nodes - weights["mean"]) / weights["deviation"]
    state = ops.matmul(nodes, weights["input"]) + ops.matmul(batch.kinds, weights["kind"])
    state = ops.maximum(state, 0)
    members, width = weights["output"].shape[:2]
    for turn in range(sum(name.startswith("near_") for name in weights)):
        near = ops.take(state, batch.links, axis=1) * batch.linked
        sums = ops.cumsum(state, axis=1)
        below = (ops.take(sums, batch.lasts, axis=1) - sums) * batch.shrink
        near = ops.concatenate([ops.reshape(near, (members, -1, 3 * width)), below], axis=2)
        near = ops.matmul(near, weights[f"near_{turn}"])
        state = state + ops.maximum(ops.matmul(state, weights[f"own_{turn}"]) + near, 0)
    outputs = ops.matmul(state, weights["output"]) + ops.matmul(batch.kinds, weights["kind_output"])
    return _LARGEST_FACTOR * ops.tanh(outputs / _LARGEST_FACTOR)
