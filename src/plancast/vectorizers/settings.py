"""Parameters of the text vectorizers. Values: conf/base/parameters_vectorization.yml."""

from pydantic import BaseModel, ConfigDict, Field


class BowSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    width: int = Field(ge=2, le=1024)


class GloveSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str | None
    width: int = Field(ge=2, le=1024)
    window: int = Field(ge=1, le=50)
    iterations: int = Field(ge=1, le=10_000)
    refinement_epochs: int = Field(ge=0, le=1000)
