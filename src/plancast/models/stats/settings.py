"""The stats model's parameters."""

from pydantic import Field

from plancast.models.interface import ModelSettings


class StatsSettings(ModelSettings):
    """The defaults serve a project whose configuration was written before this model."""

    width: int = Field(96, ge=4, le=1024)
    batch_size: int = Field(64, ge=1)
    learning_rate: float = Field(0.01, gt=0)
    epochs: int = Field(8, ge=1)
    estimate_weight: float = Field(3.0, ge=0)
    sparsity: float = Field(0.001, ge=0)
    max_tables: int = Field(6, ge=1)
    trees: int = Field(60, ge=1)
