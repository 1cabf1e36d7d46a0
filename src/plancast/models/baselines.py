"""What a model has to beat. Each is fitted on training examples and predicts tokens."""

from collections import Counter
from itertools import chain, pairwise

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from plancast.models.nearest import nearest_rows
from plancast.models.rules import best_rule, commonest
from plancast.vectorizers.cleansing import cleanse


def predict_baselines(training: pd.DataFrame, held_out: pd.DataFrame, task: str) -> pd.DataFrame:
    """A column of texts for each baseline, and in `chosen_rule` the rule in words."""
    name, rule = best_rule(training, held_out[held_out["split"] == "validation"], task)
    tokens = {
        "dummy": predict_dummy(training, held_out),
        "rule": map(rule, held_out["kinds"]),
        "nearest": predict_nearest(training, held_out),
    }
    texts = {column: list(map(" ".join, each)) for column, each in tokens.items()}
    return pd.DataFrame(texts, held_out.index).assign(chosen_rule=name)


def predict_dummy(training: pd.DataFrame, examples: pd.DataFrame) -> list[list[str]]:
    """The most common token, as many times per operator as training targets have tokens."""
    tokens = Counter(chain.from_iterable(map(cleanse, training["target"])))
    ((token, _),) = tokens.most_common(1)
    per_operator = tokens.total() / training["complexity"].sum()
    return [[token] * round(per_operator * count) for count in examples["complexity"]]


def predict_nearest(training: pd.DataFrame, examples: pd.DataFrame) -> list[list[str]]:
    """The most common target of the closest training input, by the cosine of TF-IDF vectors."""
    inputs = (tuple(cleanse(text)) for text in training["input"])
    targets = commonest(zip(inputs, training["target"], strict=True))
    known = list(targets)
    asked = [tuple(cleanse(text)) for text in examples["input"]]
    if unseen := list(dict.fromkeys(tokens for tokens in asked if tokens not in targets)):
        # Pairs of tokens tell apart inputs that differ only in their order.
        tfidf = TfidfVectorizer(analyzer=lambda each: [*each, *map(" ".join, pairwise(each))])
        vectors = tfidf.fit_transform(known)
        closest = nearest_rows(tfidf.transform(unseen), vectors)
        for tokens, index in zip(unseen, closest, strict=True):
            targets[tokens] = targets[known[index]]
    return [cleanse(targets[tokens]) for tokens in asked]
