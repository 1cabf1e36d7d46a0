import pandas as pd
import pytest

from plancast.evaluation.comparison import Comparison
from plancast.evaluation.comparison_plots import comparison_plot, models_by_complexity


def results(*right_by_seed):
    """Forty test queries, of which each seed gets the first few right."""
    rows = [
        (f"q{n:02}", seed, f"g{n // 2}", 1 + n % 2, "a" if n < right else "b")
        for seed, right in enumerate(right_by_seed)
        for n in range(40)
    ]
    frame = pd.DataFrame(rows, columns=["query_id", "seed", "group", "complexity", "model"])
    return frame.assign(split="test", target="a", rule="b", nearest="a")


def test_the_difference_is_paired_by_query_whatever_the_order_of_the_rows():
    comparison = Comparison({"glove": results(20, 22), "bow": results(20, 22)[::-1]})
    assert comparison.estimate("glove").mean == pytest.approx(21 / 40)
    assert comparison.estimate("glove").low < 0.35
    assert comparison.glove_minus_bow() == (0, 0, 0)


def test_runs_of_other_queries_or_seeds_are_refused():
    with pytest.raises(ValueError, match="bow and glove differ"):
        Comparison({"glove": results(20, 22), "bow": results(20)})


def test_the_plots_give_each_mean_and_the_difference():
    comparison = Comparison({"glove": results(30, 34), "bow": results(20, 20)})
    means, difference = comparison_plot(comparison, "title").axes
    names = [label.get_text() for label in means.get_yticklabels()]
    assert names == ["rule", "bow", "glove", "nearest"]
    assert difference.child_axes[0].get_yticklabels()[0].get_text().startswith("+30.0 points")
    legend = models_by_complexity(comparison, "title").axes[0].get_legend()
    assert "glove: 80.0%" in [text.get_text() for text in legend.get_texts()]
