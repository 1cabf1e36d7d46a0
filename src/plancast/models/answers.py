"""What a model predicts, checked against its interface and put in the form that is scored."""

from typing import Any

import pandas as pd

from plancast.errors import PlancastError
from plancast.models.interface import RUN_TIME, Model, Questions
from plancast.models.seq2seq.grammar import PLAN_GRAMMARS, well_formed
from plancast.vectorizers.cleansing import cleanse


def answers(model: Model, questions: Questions) -> pd.DataFrame:
    """The columns that the model's class promises, with a row for each query."""
    found, count = model.predict(questions), len(questions.queries)
    doubt = ["low", "high"] if questions.task == RUN_TIME else ["confidence"]
    columns = ["model", *model.baselines, *(doubt if questions.task in model.calibrated else ())]
    for column in columns:
        if column not in found or len(found[column]) != count:
            raise PlancastError(
                f"{type(model).__name__}.predict must return a dict whose `{column}` has a value "
                f"for each of the {count:,} queries."
            )
    return pd.DataFrame({column: list(found[column]) for column in columns})


def cleansed_answers(model: Model, questions: Questions) -> pd.DataFrame:
    """The answers as space-separated tokens, and for a whole plan whether it is `well_formed`."""
    frame, task = answers(model, questions), questions.task
    for column in ("model", *model.baselines):
        frame[column] = [" ".join(_tokens(answer)) for answer in frame[column]]
    if task in PLAN_GRAMMARS:
        frame["well_formed"] = [well_formed(text.split(), task) for text in frame["model"]]
    return frame


def _tokens(answer: Any) -> list[str]:
    return cleanse(answer) if isinstance(answer, str) else answer
