"""The FastAPI application that BentoML mounts."""

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from protolens.service import failures, metrics
from protolens.service.gate import Gate
from protolens.service.routes import (
    feedback,
    kserve,
    match,
    models,
    open_inference,
    page,
    pictures,
    predict,
)

app = FastAPI(
    title="Protolens",
    summary="Send an image; get a label and the reasons for it.",
    version="1",
    responses=failures.DOCUMENTED,
    redirect_slashes=False,
    # FastAPI's viewers load scripts from other hosts.
    docs_url=None,
    redoc_url=None,
)
app.add_middleware(Gate)
failures.add_handlers(app)
for family in (predict, feedback, match, pictures, models, kserve, open_inference, page):
    app.include_router(family.router)


@app.get("/metrics", include_in_schema=False)
def scrape() -> Response:
    return Response(metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@app.get("/docs.json", include_in_schema=False)
def openapi_where_bentoml_has_it() -> dict[str, object]:
    return app.openapi()
