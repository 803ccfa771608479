"""The BentoML service: processes, probes and packaging. The routes are a mounted app.

The supervisor imports this module too, so engines and models load only in a worker's `__init__`.
"""

import logging
import os
import signal
from pathlib import Path

import bentoml

from schemas.errors import UserError
from service.app import app
from service.logs import use_json_logs
from service.settings import PREFIX, load_settings, worker_count
from service.workload import Workload

logger = logging.getLogger("protolens")

# A file in which a worker that cannot start leaves the reason for `protolens serve`.
FAILURE_FILE = "_PROTOLENS_FAILURE_FILE"


@bentoml.service(
    name="protolens",
    workers=worker_count(int(os.environ.get(f"{PREFIX}WORKERS", 0))),
    # BentoML's own metrics and access log carry raw paths; ours carry the route.
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
    # Its timeout would cut off slow uploads, and holds each request's memory until it expires.
    traffic={"timeout": 0},
)
# BentoML hands a FastAPI mount only its known routes; the plain mount gets all other paths.
@bentoml.asgi_app(app.__call__)
@bentoml.asgi_app(app)
class Protolens:
    def __init__(self) -> None:
        use_json_logs()
        try:
            app.state.workload = workload = Workload(load_settings())
        except UserError as error:
            _stop_server(error)
        for model in workload.models.values():
            fields = model.info.model_dump(include={"version", "engine", "precision"})
            logger.info("loaded", extra={"model": model.info.name, **fields})


def _stop_server(reason: UserError) -> None:
    """The supervisor would otherwise start this worker again for ever."""
    if file := os.environ.get(FAILURE_FILE):
        Path(file).write_text(str(reason), encoding="utf-8")
    else:
        logger.error("%s", reason)
    os.kill(os.getppid(), signal.SIGTERM)
    os._exit(1)
