"""Beam search within a grammar. With a width of one it is greedy decoding."""

import heapq
import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from plancast.models.seq2seq.codec import END_CLASS, NO_CLASS
from plancast.models.seq2seq.grammar import Grammar, completed, follow
from plancast.vectorizers.vocabulary import SPECIALS, START

# A hypothesis this many nats behind the beam's best is dropped: a sure model keeps few.
_MARGIN = 8.0


class Hypothesis(NamedTuple):
    cost: float  # negative log probability
    steps: tuple[str, ...]
    state: Hashable
    last_class: int
    parent: int  # the row of the batch that holds the decoder's state before the last step


class Beam:
    """The search for one input."""

    def __init__(
        self, row: int, choices: list[str], grammar: Grammar, width: int, max_steps: int
    ) -> None:
        self._choices, self._grammar = choices, grammar
        self._width, self._max_steps = width, max_steps
        self.live = [Hypothesis(0.0, (SPECIALS[START],), grammar.start, NO_CLASS, row)]
        self._leader = self.live[0]
        self._finished: Hypothesis | None = None

    def extend(self, costs: np.ndarray, first_row: int) -> None:
        """Extend the hypotheses by `costs`, a row for each live one and a column for each class.

        `costs` is used up.
        """
        costs = costs[:, : len(self._choices)]
        queue = [self._cheapest(costs, i) for i in range(len(self.live))]
        heapq.heapify(queue)
        bound = self._finished.cost if self._finished else math.inf
        extended: list[Hypothesis] = []
        # Candidates come cheapest first, so the grammar is asked about few of them.
        while len(extended) < self._width and queue[0][0] < bound:
            cost, i, choice = queue[0]
            parent = self.live[i]
            if choice == END_CLASS:
                if self._grammar.closing(parent.state) == []:
                    self._finished = parent._replace(cost=cost)
                    break
            else:
                step = self._choices[choice]
                state = follow(self._grammar, parent.state, step.split())
                if state is not None:
                    steps = (*parent.steps, step)
                    extended.append(Hypothesis(cost, steps, state, choice, first_row + i))
                    bound = min(bound, cost + _MARGIN)
            heapq.heapreplace(queue, self._cheapest(costs, i))
        self._leader = extended[0] if extended else self._leader
        self.live = extended if len(self._leader.steps) <= self._max_steps else []

    def result(self) -> list[str]:
        tokens = " ".join((self._finished or self._leader).steps[1:]).split()
        return tokens if self._finished else completed(self._grammar, tokens)

    def _cheapest(self, costs: np.ndarray, i: int) -> tuple[float, int, int]:
        choice = int(costs[i].argmin())
        cost = self.live[i].cost + float(costs[i, choice])
        costs[i, choice] = math.inf
        return cost, i, choice
