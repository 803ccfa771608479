"""The Open Inference Protocol (KServe's V2) over REST, on the same queue and models."""

from dataclasses import replace
from importlib.metadata import version as installed_version
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from protolens.runtime.model import Model
from protolens.schemas.errors import NotFoundError, UserError, describe
from protolens.schemas.kserve import Readiness
from protolens.schemas.open_inference import (
    DATATYPES,
    InferenceError,
    InferenceRequest,
    InferenceResponse,
    ModelMetadata,
    Output,
    OutputName,
    ServerMetadata,
    Tensor,
)
from protolens.schemas.reply import Options, Reply
from protolens.service import uploads
from protolens.service.calls import Call, json_response, model_of, to_json
from protolens.service.routes.kserve import MAX_BODY, json_body
from protolens.service.spool import Spool
from protolens.service.tensors import JSON_LENGTH, InferenceBody

router = APIRouter(prefix="/v2", responses={"4XX": {"model": InferenceError}})

_MODEL, _VERSION = "/models/{name}", "/models/{name}/versions/{version}"
_SERVER = ServerMetadata(
    name="protolens", version=installed_version("protolens"), extensions=["binary_tensor_data"]
)


@router.post(
    f"{_MODEL}/infer", response_model=InferenceResponse, openapi_extra=json_body(InferenceRequest)
)
@router.post(f"{_VERSION}/infer", include_in_schema=False)
async def infer(request: Request, name: str, options: Annotated[Options, Query()]) -> Response:
    """One input of image files. A tensor has no place for an error, so one bad image fails all."""
    info = _model(request, name).info
    call = Call.admit(request, name, options)
    with Spool() as text, Spool() as binary:
        body = InferenceBody(text, binary, request.headers.get(JSON_LENGTH))
        await uploads.receive(request, body.write, MAX_BODY)
        asked, images = body.parse()
        results = await _with_parameters(call, asked.parameters or {}).predict_each(images)
    replies = []
    for index, result in enumerate(results):
        if isinstance(result, UserError):
            raise type(result)(f"Image {index}: {result}")
        replies.append(result)
    names = dict.fromkeys(each.name for each in asked.outputs) if asked.outputs else DATATYPES
    return json_response(
        InferenceResponse(
            model_name=info.name,
            model_version=info.version,
            id=asked.id or request.scope["request_id"],
            outputs=[_output(each, replies) for each in names],
        )
    )


@router.get("")
async def server_metadata() -> ServerMetadata:
    return _SERVER


@router.get("/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/health/ready")
async def server_ready() -> dict[str, bool]:
    """A worker takes no request before its models are loaded."""
    return {"ready": True}


@router.get(_MODEL)
@router.get(_VERSION, include_in_schema=False)
async def model_metadata(request: Request, name: str) -> ModelMetadata:
    info = _model(request, name).info
    return ModelMetadata(
        name=info.name,
        versions=[info.version],
        platform="protolens",
        inputs=[Tensor(name="image", datatype="BYTES", shape=[-1])],
        outputs=[Tensor(name=each, datatype=DATATYPES[each], shape=[-1]) for each in DATATYPES],
    )


@router.get(f"{_MODEL}/ready")
@router.get(f"{_VERSION}/ready", include_in_schema=False)
async def model_ready(request: Request, name: str) -> Readiness:
    return Readiness(name=_model(request, name).info.name, ready=True)


def _model(request: Request, name: str) -> Model:
    model = model_of(request, name)
    if request.path_params.get("version", model.info.version) != model.info.version:
        raise NotFoundError(f"That version is not loaded. There is: {model.info.version}.")
    return model


def _with_parameters(call: Call, parameters: dict[str, Any]) -> Call:
    """Clients and gateways add parameters of their own, which are no error."""
    ours = {name: parameters[name] for name in Options.model_fields if name in parameters}
    try:
        options = Options.model_validate(dict(call.options) | ours)
    except ValidationError as error:
        raise UserError(f"A parameter is not valid. {describe(error.errors())}") from None
    call.model.explainer.check(options)
    return replace(call, options=options)


def _output(name: OutputName, replies: list[Reply]) -> Output:
    data: Any = [to_json(each) if name == "reply" else getattr(each, name) for each in replies]
    return Output(name=name, datatype=DATATYPES[name], shape=[len(data)], data=data)
