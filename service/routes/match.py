"""A picture in, its likeness to prototypes out. It lets anyone check a reason."""

from typing import IO, Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, PositiveInt

from protolens.schemas.base import Record
from protolens.schemas.reply import Likeness, Likenesses, Options
from protolens.service import uploads
from protolens.service.calls import Call, json_response
from protolens.service.routes.predict import ONE_IMAGE

router = APIRouter()


class MatchQuery(Record):
    model: str | None = Field(default=None, description="The first bundle, if left out.")
    prototype: int | None = Field(default=None, description="Compare with this one alone.")
    limit: PositiveInt | None = Field(default=None, description="Most prototypes to list.")


@router.post("/match", response_model=Likeness | Likenesses, openapi_extra=ONE_IMAGE)
async def match(request: Request, query: Annotated[MatchQuery, Query()]) -> Response:
    """Take the picture as one region. A match's `seen`, cut out, gives that match's similarity."""
    call = Call.admit(request, query.model, Options())

    def compare(image: IO[bytes]) -> Likeness | Likenesses:
        with call.workload.decoding(call.model, image, call.model.size) as encoded:
            region = call.model.as_region(encoded.upright()[0])
        found = call.model.match(region, query.prototype)
        return Likenesses(matches=found[: query.limit]) if query.prototype is None else found[0]

    async with uploads.one_image(request) as image:
        return json_response(await call.run(lambda: compare(image)))
