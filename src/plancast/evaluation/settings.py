"""The parameters of the split."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class SplitSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    by: Literal["unseen_input", "random", "unseen_database"]
    seed: int = Field(ge=0)
    flat_only: bool = False
