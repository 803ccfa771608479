"""What is loaded, and each model's global explanation."""

from weakref import WeakKeyDictionary

from fastapi import APIRouter, Request, Response

from protolens.runtime.model import Model
from protolens.schemas.errors import NotFoundError
from protolens.schemas.reply import ModelDetail, ModelList
from protolens.service.calls import json_response, model_of, to_json, workload_of

router = APIRouter()

# It can be megabytes, and all who are slow to read it share this copy.
_details = WeakKeyDictionary[Model, bytes]()


@router.get("/models", response_model=ModelList)
async def list_models(request: Request) -> Response:
    """The loaded models, the default first, each with its engine and precision."""
    workload = workload_of(request)
    models = [model.info for model in workload.models.values()]
    return json_response(ModelList(models=models, feedback=workload.keeper is not None))


@router.get("/models/{name}", response_model=ModelDetail)
def describe_model(request: Request, name: str) -> Response:
    """Every prototype, and the class weights or the tree."""
    if (model := model_of(request, name)) not in _details:
        _details[model] = to_json(model.detail()).encode()
    return Response(_details[model], media_type="application/json")


@router.get(
    "/models/{name}/prototypes/{prototype}.jpg",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
def prototype_patch(request: Request, name: str, prototype: int) -> Response:
    """The piece of a training photo that a prototype is."""
    if (picture := model_of(request, name).bundle.picture(prototype)) is None:
        raise NotFoundError(f"The bundle has no picture of a prototype {prototype}.")
    return Response(picture, media_type="image/jpeg")
