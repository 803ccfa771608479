"""Serving below a path prefix, and to pages of other origins."""

from contextvars import ContextVar

from starlette.middleware.cors import CORSMiddleware
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from protolens.service.settings import Settings

# What the links in a reply begin with.
root_path: ContextVar[str] = ContextVar("root_path", default="")


def as_configured(app: ASGIApp, settings: Settings) -> ASGIApp:
    """By default, the app itself."""
    if settings.root_path:
        app = _below(settings.root_path, app)
    if settings.cors_origins:
        app = CORSMiddleware(
            app,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["X-Request-ID", "Retry-After"],
        )
    return app


def _below(root: str, app: ASGIApp) -> ASGIApp:
    """Some proxies strip the prefix and others pass it on, and probes come without it."""

    async def prefixed(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if path == root:
            # The page's links are relative to the folder.
            await RedirectResponse(f"{root}/")(scope, receive, send)
            return
        if path.startswith(f"{root}/"):
            scope = {**scope, "path": path.removeprefix(root)}
        with root_path.set(root):
            await app(scope, receive, send)

    return prefixed
