"""KServe's V1 protocol, on the same queue and models."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from protolens.schemas.errors import ErrorReply
from protolens.schemas.kserve import (
    Explanations,
    Instances,
    ModelNames,
    Prediction,
    Predictions,
    Readiness,
)
from protolens.schemas.reply import Options, Reply
from protolens.service import uploads
from protolens.service.calls import Call, json_response, model_of, or_error_replies, workload_of
from protolens.service.json_bodies import JsonBody
from protolens.service.multipart import MAX_BATCH, too_many_images
from protolens.service.spool import Spool

router = APIRouter(prefix="/v1/models")

# Room for the largest image in base64.
MAX_BODY = 86 * 2**20


def json_body(schema: type[BaseModel]) -> dict[str, Any]:
    """For the OpenAPI file, as the routes read their own bodies. References are written out."""
    whole = schema.model_json_schema()
    definitions = whole.pop("$defs", {})

    def inlined(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(inlined, part))
        if not isinstance(part, dict):
            return part
        if "$ref" in part:
            return inlined(definitions[part["$ref"].rpartition("/")[2]])
        return {key: inlined(value) for key, value in part.items()}

    content = {"application/json": {"schema": inlined(whole)}}
    return {"requestBody": {"required": True, "content": content}}


_BODY = json_body(Instances)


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
    with Spool() as spool:
        body = JsonBody(spool, '{"instances": [{"b64": "BASE64"}]}')
        await uploads.receive(call.request, body.write, MAX_BODY)
        instances = body.parse(Instances).instances
        if len(instances) > MAX_BATCH:
            raise too_many_images()
        images = [partial(body.image, each.b64) for each in instances]
        return or_error_replies(await call.predict_each(images))
