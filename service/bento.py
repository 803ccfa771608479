"""The BentoML service: processes, probes and packaging. The routes are a mounted app.

The supervisor imports this module too, so engines and models load only in a worker's `__init__`.
What this relies on beyond BentoML's documented API is pinned in tests/service/test_bentoml.py.
"""

import json
import logging
import os
import signal
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NoReturn

import bentoml
from starlette.types import Receive, Scope, Send

from protolens.runtime.bundle import SIDECAR
from protolens.schemas.errors import UserError
from protolens.service.app import app
from protolens.service.connections import limit_connections
from protolens.service.logs import use_json_logs
from protolens.service.proxies import as_configured
from protolens.service.settings import PREFIX, load_settings, worker_count
from protolens.service.supervisor import SUPERVISOR, supervise
from protolens.service.worker import Worker, clear_up_if_orphaned
from protolens.service.workload import Workload

logger = logging.getLogger("protolens")

# A file in which a worker that cannot start leaves the reason for `protolens serve`.
FAILURE_FILE = "_PROTOLENS_FAILURE_FILE"
_PROBES = ("/livez", "/readyz", "/healthz")
# BentoML imports this module from within the clone, or the Bento's copy of it.
_STARTED_IN = Path.cwd()


class _WithoutMiddleware(bentoml.Service[Any]):  # type: ignore[misc]
    """BentoML starts, stops and probes a worker. All other requests go straight to the app.

    No switch turns all of its middleware off. Its timeout would cut off slow uploads, and holds
    each request's memory until it expires. Its metrics and access log carry raw paths, and its
    router would answer unknown paths in plain text, and `/` with a page of its own.
    """

    def to_asgi(self, is_main: bool = True) -> Any:
        theirs: Any = super().to_asgi(is_main)
        settings = load_settings()
        limit_connections(settings)
        app.servers = [{"url": settings.root_path}] if settings.root_path else []

        async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "lifespan":
                await theirs(scope, receive, send)
            else:
                await (theirs.router if scope["path"] in _PROBES else app)(scope, receive, send)

        return as_configured(dispatch, settings)


def _image() -> bentoml.images.Image | None:
    """In a clone: the libraries of pyproject.toml, then the wheel of the packed sources."""
    if not Path("bentofile.yaml").is_file() or not Path("service/bento.py").is_file():
        return None
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
    folders = project["tool"]["setuptools"]["package-dir"].values()
    return (
        bentoml.images.Image()
        .pyproject_toml("pyproject.toml")
        .build_include(*folders, "LICENSE", "README.md", "pyproject.toml")
        .run("uv pip install --no-deps ./src && rm -r src/build src/protolens.egg-info")
    )


@bentoml.service(
    name="protolens",
    image=_image(),
    workers=worker_count(
        int(os.environ.get(f"{PREFIX}WORKERS", 0)), os.environ.get(f"{PREFIX}ENGINE")
    ),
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
        packed = sorted(str(file.parent) for file in _STARTED_IN.glob(f"bundles/*/{SIDECAR}"))
        os.environ.setdefault(f"{PREFIX}BUNDLES", json.dumps(packed) if packed else "")
        try:
            # Paths become absolute here, since a reload may come after a change of folder.
            os.environ.update(load_settings().as_environment())
            supervise(load_settings())
        except UserError as error:
            raise SystemExit(f"protolens: {error}") from None

    def __init__(self) -> None:
        use_json_logs()
        self._at_shutdown = ExitStack()
        self._at_shutdown.callback(clear_up_if_orphaned)
        try:
            number = (bentoml.server_context.worker_index or 1) - 1
            app.state.workload = Worker(load_settings(), number, self._workload_kind()).workload
            if keeper := app.state.workload.keeper:
                self._at_shutdown.callback(keeper.close)
        except UserError as error:
            _stop_server(str(error))
        except Exception:
            logger.exception("The worker failed to start.")
            _stop_server("A worker failed to start. The log above has the cause.")

    def _workload_kind(self) -> type[Workload]:
        if not _traces_wanted():
            return Workload
        from protolens.service.tracing import TracedWorkload, start_tracing

        self._at_shutdown.callback(start_tracing())
        return TracedWorkload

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
    with suppress(ProcessLookupError):
        os.kill(int(os.environ[SUPERVISOR]), signal.SIGTERM)
    os._exit(1)
