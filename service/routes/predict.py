"""Images in, labels and explanations out."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from protolens.schemas.reply import BatchReply, Options, Reply
from protolens.service import uploads
from protolens.service.calls import Call, already_open, json_response, or_error_replies
from protolens.service.multipart import MAX_BATCH

router = APIRouter()


class PredictQuery(Options):
    model: str | None = Field(default=None, description="The first bundle, if left out.")
    keep: bool = Field(default=False, description="Keep the photo even if it needs no review.")


def _body(image: dict[str, Any], **other_types: Any) -> dict[str, Any]:
    """The routes read their own bodies, so the OpenAPI file is told about them here."""
    form = {"type": "object", "properties": {"image": image}, "required": ["image"]}
    content = {"multipart/form-data": {"schema": form}, **other_types}
    return {"requestBody": {"required": True, "content": content}}


_FILE = {"type": "string", "format": "binary"}
ONE_IMAGE = _body(_FILE, **{"application/octet-stream": {"schema": _FILE}})
_MANY_IMAGES = _body({"type": "array", "items": _FILE, "minItems": 1, "maxItems": MAX_BATCH})


@router.post("/predict", response_model=Reply, openapi_extra=ONE_IMAGE)
async def predict(request: Request, query: Annotated[PredictQuery, Query()]) -> Response:
    """Classify and explain one image: the raw body of any content type, or the field `image`."""
    call = Call.admit(request, query.model, query, query.keep)
    async with uploads.one_image(request) as image:
        return json_response(await call.run(lambda: call.predict(image)))


@router.post("/predict/batch", response_model=BatchReply, openapi_extra=_MANY_IMAGES)
async def predict_batch(request: Request, query: Annotated[PredictQuery, Query()]) -> Response:
    """A reply or an error for each `image` part, in order."""
    call = Call.admit(request, query.model, query, query.keep)
    async with uploads.many_images(request) as images:
        results = await call.predict_each(list(map(already_open, images)))
    return json_response(BatchReply(results=or_error_replies(results)))
