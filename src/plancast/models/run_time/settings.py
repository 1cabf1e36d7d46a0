"""The run-time model's parameters."""

from pydantic import Field

from plancast.models.interface import ModelSettings


class NetworkSettings(ModelSettings):
    members: int = Field(default=5, ge=2, le=20)
    width: int = Field(default=32, ge=4, le=512)
    rounds: int = Field(default=2, ge=0, le=8)
    steps: int = Field(default=1500, ge=1)
    batch_size: int = Field(default=48, ge=1)
    learning_rate: float = Field(default=0.006, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)
    noise: float = Field(default=0.1, ge=0)
    trees: int = Field(default=100, ge=1)
