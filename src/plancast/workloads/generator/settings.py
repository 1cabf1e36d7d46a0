"""What the generator is asked to write."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_TABLES = 20


class GeneratorSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    count: int = Field(ge=0, le=10_000_000)
    # Of the whole statement, with the tables of its subqueries.
    min_tables: int = Field(ge=1, le=MAX_TABLES)
    max_tables: int = Field(ge=1, le=MAX_TABLES)
    # How frequent a size is beside the next smaller one: 1 makes all sizes alike.
    size_decay: float = Field(gt=0, le=1)
    advanced_share: float = Field(ge=0, le=1)
    join_on_share: float = Field(ge=0, le=1)

    @model_validator(mode="after")
    def _sizes_in_order(self) -> Self:
        if self.min_tables > self.max_tables:
            raise ValueError("min_tables is above max_tables; swap them")
        return self
