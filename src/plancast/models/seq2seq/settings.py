"""Parameters of the sequence model. Values: conf/base/parameters_modeling.yml."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Seq2SeqSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    layers: int = Field(ge=1, le=8)
    units: int = Field(ge=2, le=2048, multiple_of=2)
    attention_units: int = Field(ge=1, le=1024)
    words_only: bool = False
    bidirectional: bool
    residual: bool = True
    link_repeats: bool
    align_operators: bool
    copying: bool
    phrases: int = Field(ge=0, le=5000)

    dropout: float = Field(ge=0, lt=1)
    name_dropout: float = Field(ge=0, le=1000)
    repeat_weighting: float = Field(ge=0, le=1)
    complexity_weighting: float = Field(ge=0, le=4)
    batch_size: int = Field(ge=1, le=4096)
    learning_rate: float = Field(gt=0, le=1)
    averaging: float = Field(0.05, ge=0, le=1)
    max_epochs: int = Field(ge=1, le=10_000)
    token_budget: int = Field(ge=1)
    patience: int = Field(ge=1)
    earliest_stop: float = Field(ge=0, le=1)
    monitor: Literal["val_loss", "val_accuracy"]

    constrained: bool
    beam_width: int = Field(ge=1, le=64)


class Seq2SeqTasks(BaseModel):
    """The `seq2seq` parameter: one set of settings for each task."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    operator_impl: Seq2SeqSettings
    operator_order: Seq2SeqSettings
    full_plan: Seq2SeqSettings
    raw_plan: Seq2SeqSettings
