"""What `serve --keep` stores beside a photo, and the bodies of `POST /feedback`."""

from datetime import datetime

from pydantic import BaseModel, Field

from protolens.schemas.base import Record
from protolens.schemas.reply import Reply

REQUEST_ID = r"^[A-Za-z0-9_.:-]{1,128}$"


class KeptReply(BaseModel):
    request_id: str
    index: int | None = Field(
        description="Its place among the request's images, if it had several."
    )
    time: datetime
    reply: Reply


class Feedback(Record):
    request_id: str = Field(pattern=REQUEST_ID, description="The reply's `X-Request-ID` header.")
    label: str = Field(min_length=1, max_length=200, description="The right one.")
    index: int | None = Field(
        default=None, ge=0, lt=10_000, description="Which of the request's images, counted from 0."
    )
    new_class: bool = Field(default=False, description="Allow a label that no model has yet.")


class FeedbackReply(BaseModel):
    file: str = Field(description="The photo's path within the folder of kept photos.")
    label: str
