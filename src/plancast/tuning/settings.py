"""The parameters of tuning."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from plancast.advice.safety import TiePolicy
from plancast.workloads.generator.settings import GeneratorSettings

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "": 1}
_KILOBYTES = {"kb": 1, "mb": 1024, "gb": 1024**2}


def _with_units(units: dict[str, Any], example: str) -> BeforeValidator:
    def convert(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = value.strip().lower()
        number = text.rstrip("abcdefghijklmnopqrstuvwxyz")
        try:
            return float(number) * units[text[len(number) :]]
        except (KeyError, ValueError):
            raise ValueError(f"write a number and its unit, as in {example}") from None

    return BeforeValidator(convert)


Seconds = Annotated[float, _with_units(_SECONDS, "90s, 10m or 2h"), Field(gt=0, le=14 * 86400)]
Kilobytes = Annotated[int, _with_units(_KILOBYTES, "64MB"), Field(ge=64, lt=2**31)]


class ProofSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    timeout: Seconds
    min_speedup: float = Field(ge=1, le=100)
    min_saving_ms: float = Field(ge=0)
    float_tolerance: float = Field(ge=0, le=0.01)


class TuneSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    budget: Seconds
    out: str
    model: str | None
    max_work_mem: Kilobytes | None
    max_queries: int = Field(ge=1, le=100_000)
    patience: int = Field(ge=1)
    forecast: bool = True
    practice_share: float = Field(ge=0, le=0.9)
    ties: TiePolicy = "same"
    sandbox: bool = False
    max_indexes: int = Field(10, ge=0, le=100)
    max_index_size: Kilobytes | None = None
    proof: ProofSettings
    demo: GeneratorSettings

    @property
    def folder(self) -> Path:
        return Path(self.out).expanduser()
