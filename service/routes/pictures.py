"""Images in, pictures out: the explanation, and the upright photo that its boxes refer to."""

import io
from typing import IO, Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from PIL import Image

from protolens.runtime.images import Source
from protolens.schemas.reply import Options
from protolens.service import uploads
from protolens.service.calls import Call
from protolens.service.routes.predict import ONE_IMAGE, PredictQuery

router = APIRouter()

_PREVIEW_SIDE = 1280


def _answers(media_type: str) -> dict[str, Any]:
    responses: dict[int, Any] = {200: {"content": {media_type: {}}}}
    return {"response_class": Response, "responses": responses, "openapi_extra": ONE_IMAGE}


@router.post("/render", **_answers("image/png"))
async def render_explanation(request: Request, query: Annotated[PredictQuery, Query()]) -> Response:
    """What `/predict` answers, as a PNG."""
    call = Call.admit(request, query.model, query, query.keep)

    def draw(image: IO[bytes]) -> bytes:
        from protolens.runtime.render import render

        return render(call.predict(image), _upright(call, image), call.model.bundle)

    async with uploads.one_image(request) as image:
        return Response(await call.run(lambda: draw(image)), media_type="image/png")


@router.post("/preview", **_answers("image/jpeg"))
async def preview(request: Request, model: str | None = None) -> Response:
    """The image upright and reduced, as a JPEG: browsers cannot show HEIC or TIFF."""
    call = Call.admit(request, model, Options())

    def convert(image: IO[bytes]) -> bytes:
        file = io.BytesIO()
        _upright(call, image).save(file, "JPEG", quality=90)
        return file.getvalue()

    async with uploads.one_image(request) as image:
        return Response(await call.run(lambda: convert(image)), media_type="image/jpeg")


def _upright(call: Call, source: Source) -> Image.Image:
    from protolens.runtime.render.canvas import fitted

    with call.workload.decoding(call.model, source, _PREVIEW_SIDE // 2) as image:
        picture = image.upright()[0]
        if max(picture.size) > _PREVIEW_SIDE:
            size = fitted(picture.size, _PREVIEW_SIDE, _PREVIEW_SIDE)
            picture = picture.resize(size, reducing_gap=2.0)
        # Pillow would write some of the original's metadata again.
        picture.info.clear()
        return picture
