"""KServe's V1 protocol, on the same queue and models."""

import asyncio
from typing import IO, Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from protolens.schemas.errors import ErrorReply, UserError, describe
from protolens.schemas.kserve import (
    Explanations,
    Instance,
    Instances,
    ModelNames,
    Prediction,
    Predictions,
    Readiness,
)
from protolens.schemas.reply import Options, Reply
from protolens.service import uploads
from protolens.service.calls import Call, json_response, model_of, workload_of

router = APIRouter(prefix="/v1/models")

# Room for the largest image in base64.
_MAX_BODY = 86 * 2**20
# JSON is parsed in memory, so only one large body at a time is let in.
_LARGE_BODY = 4 * 2**20
_large_bodies = asyncio.Lock()

_SCHEMA = {
    "type": "object",
    "required": ["instances"],
    "properties": {
        "instances": {
            "type": "array",
            "items": Instance.model_json_schema(),
            "minItems": 1,
            "maxItems": uploads.MAX_BATCH,
        }
    },
}
_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _SCHEMA}}}}


@router.post("/{name}:predict", response_model=Predictions, openapi_extra=_BODY)
async def kserve_predict(
    request: Request, name: str, options: Annotated[Options, Query()]
) -> Response:
    """A label or an error for each instance."""
    results = await _answer(Call.admit(request, name, options))
    labels = [Prediction(**dict(each)) if isinstance(each, Reply) else each for each in results]
    return json_response(Predictions(predictions=labels))


@router.post("/{name}:explain", response_model=Explanations, openapi_extra=_BODY)
async def kserve_explain(
    request: Request, name: str, options: Annotated[Options, Query()]
) -> Response:
    """The whole reply of `/predict`, or an error, for each instance."""
    results = await _answer(Call.admit(request, name, options))
    return json_response(Explanations(explanations=results))


@router.get("")
async def kserve_models(request: Request) -> ModelNames:
    return ModelNames(models=list(workload_of(request).models))


@router.get("/{name}")
async def kserve_ready(request: Request, name: str) -> Readiness:
    return Readiness(name=model_of(request, name).info.name, ready=True)


async def _answer(call: Call) -> list[Reply | ErrorReply]:
    async with uploads.spooled(call.request, _MAX_BODY) as body:
        if body.seek(0, 2) < _LARGE_BODY:
            return await call.predict_each(_images(body))
        async with _large_bodies:
            return await call.predict_each(await asyncio.to_thread(_images, body))


def _images(body: IO[bytes]) -> list[bytes]:
    body.seek(0)
    try:
        instances = Instances.model_validate_json(body.read()).instances
    except ValidationError as error:
        expected = '{"instances": [{"b64": "..."}]}'
        raise UserError(f"The body must be {expected}. {describe(error.errors())}") from None
    if len(instances) > uploads.MAX_BATCH:
        raise uploads.too_many_images()
    return [instance.b64 for instance in instances]
