"""Several models of one task, on the same test queries."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from plancast.evaluation.metrics import difference_interval
from plancast.evaluation.scores import compared, exact_interval
from plancast.models.registry import models


class SeedMean(NamedTuple):
    """A mean over seeds, and its 95% interval."""

    mean: float
    low: float
    high: float

    def in_points(self) -> str:
        """
        >>> SeedMean(0.012, -0.005, 0.03).in_points()
        '+1.2 points (-0.5 to +3.0)'
        """
        return "{:+.1f} points ({:+.1f} to {:+.1f})".format(*(100 * each for each in self))


class Comparison:
    """The exact matches of models and baselines, from each model's results by its name."""

    def __init__(self, results: Mapping[str, pd.DataFrame]) -> None:
        tests = {name: _test_rows(each) for name, each in results.items()}
        self.models = list(tests)
        self.queries = first = tests[self.models[0]]
        columns = ["seed", "query_id", "target"]
        if odd := [
            name for name, test in tests.items() if not test[columns].equals(first[columns])
        ]:
            raise ValueError(f"{odd[0]} and {self.models[0]} differ in their queries or seeds.")
        exact = {name: compared(first, name)["exact"] for name in ("rule", "nearest")}
        for name, test in tests.items():
            exact |= {each: compared(test, each)["exact"] for each in models()[name].baselines}
            exact[name] = compared(test, "model")["exact"]
        self.exact = pd.DataFrame(exact)  # a column for each predictor, a row as in `queries`

    @property
    def seeds(self) -> int:
        return self.queries["seed"].nunique()

    def estimate(self, predictor: str) -> SeedMean:
        exact = self.exact[predictor]
        return SeedMean(float(exact.mean()), *exact_interval(self.queries, exact))

    def difference(self, first: str, second: str) -> SeedMean:
        """The exact match of one predictor minus another's, paired by query."""
        pair = self.exact[first], self.exact[second]
        interval = difference_interval(*pair, self.queries["group"], self.queries["seed"])
        return SeedMean(float(pair[0].mean() - pair[1].mean()), *interval)

    def glove_minus_bow(self) -> SeedMean | None:
        """The thesis's question, if both of its models ran."""
        return self.difference("glove", "bow") if {"glove", "bow"} <= set(self.models) else None


def _test_rows(results: pd.DataFrame) -> pd.DataFrame:
    test = results[results["split"] == "test"]
    if "seed" not in test:  # Release 0.1 stored neither column.
        test = test.assign(seed=0, group=test["key"])
    return test.sort_values(["seed", "query_id"], ignore_index=True)
