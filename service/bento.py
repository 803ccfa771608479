"""The BentoML service: processes, probes and packaging. The routes are a mounted app.

The supervisor imports this module too, so engines and models load only in a worker's `__init__`.
"""

import logging
import os
import signal
import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NoReturn

import bentoml

from protolens.runtime.bundle import SIDECAR
from protolens.schemas.errors import UserError
from protolens.service.app import app
from protolens.service.logs import use_json_logs
from protolens.service.settings import PREFIX, load_settings, worker_count
from protolens.service.workload import Workload

logger = logging.getLogger("protolens")

# A file in which a worker that cannot start leaves the reason for `protolens serve`.
FAILURE_FILE = "_PROTOLENS_FAILURE_FILE"
_PROBES = ("/livez", "/readyz", "/healthz")
# The checkout, or a Bento's copy of it.
_PROJECT = Path(__file__).parents[1]


class _WithoutMiddleware(bentoml.Service[Any]):  # type: ignore[misc]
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


def _image() -> bentoml.images.Image | None:
    """What a Bento needs installed. pyproject.toml is the one list of it."""
    if not (_PROJECT / "bentofile.yaml").is_file():
        return None
    project = tomllib.loads((_PROJECT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return bentoml.images.Image(python_version="3.14").python_packages(*project["dependencies"])


@bentoml.service(
    name="protolens",
    image=_image(),
    workers=worker_count(int(os.environ.get(f"{PREFIX}WORKERS", 0))),
    metrics={"enabled": False},
    service_class=_WithoutMiddleware,
)
@bentoml.asgi_app(app)
class Protolens:
    @bentoml.on_deployment  # type: ignore[untyped-decorator]
    @staticmethod
    def prepare() -> None:
        """Runs once in the supervisor, whose environment the workers inherit."""
        # With this set, a killed worker would stay dead. One that cannot start stops the server.
        os.environ.pop("BENTOML_CONTAINERIZED", None)
        packed = sorted(str(file.parent) for file in _PROJECT.glob(f"bundles/*/{SIDECAR}"))
        os.environ.setdefault(f"{PREFIX}BUNDLES", os.pathsep.join(packed))
        try:
            # Paths become absolute here, since a Bento's workers start in another folder.
            os.environ.update(load_settings().as_environment())
        except UserError as error:
            raise SystemExit(f"protolens: {error}") from None

    def __init__(self) -> None:
        use_json_logs()
        self._at_shutdown = ExitStack()
        try:
            app.state.workload = workload = self._load()
        except UserError as error:
            _stop_server(str(error))
        except Exception:
            logger.exception("The worker failed to start.")
            _stop_server("A worker failed to start. The log above has the cause.")
        for model in workload.models.values():
            fields = model.info.model_dump(include={"version", "engine", "precision"})
            logger.info("loaded", extra={"model": model.info.name, **fields})

    def _load(self) -> Workload:
        if not _traces_wanted():
            return Workload(load_settings())
        from protolens.service.tracing import TracedWorkload, start_tracing

        self._at_shutdown.callback(start_tracing())
        return TracedWorkload(load_settings())

    @bentoml.on_shutdown  # type: ignore[untyped-decorator]
    def finish(self) -> None:
        self._at_shutdown.close()


def _traces_wanted() -> bool:
    endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    return any(map(os.environ.get, endpoints)) and os.environ.get("OTEL_TRACES_EXPORTER") != "none"


def _stop_server(reason: str) -> NoReturn:
    """The supervisor would otherwise start this worker again for ever."""
    if file := os.environ.get(FAILURE_FILE):
        Path(file).write_text(reason, encoding="utf-8")
    else:
        logger.error("%s", reason)
    os.kill(os.getppid(), signal.SIGTERM)
    os._exit(1)
