"""`seen.json`: the photos that a bundle was made from, without their names or pictures."""

from typing import Literal

from pydantic import Field

from protolens.schemas.base import Record

Use = Literal["training", "calibration"]


class SeenPhoto(Record):
    hash: str = Field(description="The first 16 digits of the file's SHA-256.")
    use: Use = "training"
    label: int | None = Field(default=None, description="The class's index.")
    signature: str | None = None
