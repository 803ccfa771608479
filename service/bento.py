"""The BentoML service: processes, probes and packaging. The routes are a mounted app.

The supervisor imports this module too, so engines and models load only in a worker's `__init__`.
"""

import logging
import os
import signal
from pathlib import Path
from typing import Any

import bentoml

from schemas.errors import UserError
from service.app import app
from service.logs import use_json_logs
from service.settings import PREFIX, load_settings, worker_count
from service.workload import Workload

logger = logging.getLogger("protolens")

# A file in which a worker that cannot start leaves the reason for `protolens serve`.
FAILURE_FILE = "_PROTOLENS_FAILURE_FILE"
_PROBES = ("/livez", "/readyz", "/healthz")


class _WithoutMiddleware(bentoml.Service[Any]):
    """BentoML's middleware has no switch that turns all of it off, and the app has its own.

    Its timeout would cut off slow uploads, and holds each request's memory until it expires.
    Its metrics and access log carry raw paths.
    """

    def to_asgi(self, is_main: bool = True) -> Any:
        server: Any = super().to_asgi(is_main)
        server.user_middleware.clear()
        # Its router would answer unknown paths in plain text, and `/` with a page of its own.
        probes = [route for route in server.routes if getattr(route, "path", "") in _PROBES]
        server.router.routes[:] = probes
        server.router.default = app
        return server


@bentoml.service(
    name="protolens",
    workers=worker_count(int(os.environ.get(f"{PREFIX}WORKERS", 0))),
    metrics={"enabled": False},
    service_class=_WithoutMiddleware,
)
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
