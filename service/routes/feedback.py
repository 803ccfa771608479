"""The right label for a photo that the server has kept."""

from fastapi import APIRouter, Request
from pydantic import ValidationError

from protolens.schemas.errors import UserError, describe
from protolens.schemas.feedback import Feedback, FeedbackReply
from protolens.service import uploads
from protolens.service.calls import workload_of
from protolens.service.routes.kserve import json_body

router = APIRouter()

_MAX_BODY = 2**20


@router.post("/feedback", openapi_extra=json_body(Feedback))
async def feedback(request: Request) -> FeedbackReply:
    """Confirm or correct the label of a request's photo. It needs `serve --keep`."""
    workload = workload_of(request)
    keeper = workload.required_keeper()
    async with uploads.spooled(request, _MAX_BODY) as body:
        try:
            given = Feedback.model_validate_json(body.whole().read())
        except ValidationError as error:
            raise UserError(
                'The body must be like {"request_id": "ID", "label": "LABEL"}. '
                + describe(error.errors(include_input=False))
            ) from None
    classes = {label for model in workload.models.values() for label in model.info.labels}
    return await keeper.label(given, classes)
