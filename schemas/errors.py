"""Errors that a user can act on. Each carries its code and HTTP status."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel


class ErrorDetail(BaseModel):
    code: str
    message: str


class ErrorReply(BaseModel):
    error: ErrorDetail


class UserError(Exception):
    """Shown as one message, without a traceback."""

    code = "bad_request"
    status = 400

    def reply(self) -> ErrorReply:
        return ErrorReply(error=ErrorDetail(code=self.code, message=str(self)))


class EmptyImageError(UserError):
    code = "empty_image"


class DamagedImageError(UserError):
    code = "damaged_image"


class NotAnImageError(UserError):
    code, status = "not_an_image", 415


class TooLargeError(UserError):
    code, status = "too_large", 413


class NotFoundError(UserError):
    code, status = "not_found", 404


class UnauthorizedError(UserError):
    code, status = "unauthorized", 401


class SlowUploadError(UserError):
    code, status = "slow_upload", 408


class OverloadedError(UserError):
    code, status = "overloaded", 429


class HeadTooLargeError(UserError):
    code, status = "head_too_large", 431


class CompressedBodyError(UserError):
    code, status = "compressed_body", 415


class NoRoomError(UserError):
    code, status = "no_room", 503


def describe(problems: Sequence[Mapping[str, Any]]) -> str:
    """The first few of pydantic's problems on one line, without the offending values."""
    places = (".".join(map(str, problem["loc"])) for problem in problems[:3])
    return "; ".join(
        f"{place}: {problem['msg']}" if place else problem["msg"]
        for place, problem in zip(places, problems, strict=False)
    )
