"""The proxy's routes."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from agentttc.adapters.proxy.dialects import DIALECTS, dialect_at
from agentttc.adapters.proxy.endpoints import StepEndpoint
from agentttc.adapters.proxy.errors import RefusalError
from agentttc.adapters.proxy.gate import Gate
from agentttc.adapters.proxy.metrics import Metrics
from agentttc.adapters.proxy.settings import ProxySettings
from agentttc.adapters.proxy.steps import StepRunner
from agentttc.adapters.proxy.upstream import Upstream
from agentttc.config import TTCConfig
from agentttc.secrets import keep_secret

_UNWIND_SECONDS = 5


def create_app(
    urls: Sequence[str],
    config: TTCConfig,
    settings: ProxySettings,
    *,
    api_key: str | None = None,
    upstream_key: str | None = None,
    host: str = "localhost",
) -> FastAPI:
    """Clients must show `api_key`. With neither key set, a client's own goes to the upstream."""
    keep_secret(filter(None, [api_key, upstream_key]))
    upstream = Upstream(urls, upstream_key, config, settings.max_n)
    metrics = Metrics()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        # uvicorn cancels the last steps but does not wait, and they have records to write.
        with suppress(TimeoutError):
            async with asyncio.timeout(_UNWIND_SECONDS):
                while metrics.running:
                    await asyncio.sleep(0.01)

    async def models(request: Request) -> Response:
        listing = await upstream.server(request.state.upstream_key).text("models")
        return Response(listing, media_type="application/json")

    app = FastAPI(openapi_url=None, lifespan=lifespan, redirect_slashes=False)
    app.state.metrics = metrics
    app.add_middleware(Gate, settings, metrics, api_key, upstream.secrets, host)
    steps = StepRunner(upstream, settings, metrics)
    for base in ("/v1", ""):
        for dialect in DIALECTS:
            endpoint = StepEndpoint(dialect, steps, upstream, settings, metrics)
            app.add_route(base + dialect.path, endpoint, ["POST"])  # type: ignore[arg-type]
            if dialect.count_path:
                app.add_route(base + dialect.count_path, endpoint.count_tokens, ["POST"])
        app.add_route(f"{base}/models", models, ["GET"])

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        path = request.scope["path"]
        known = ", ".join(f"POST /v1{dialect.path}" for dialect in DIALECTS)
        message = f"{request.method} {path} is not served here; use {known} or GET /v1/models"
        refusal = RefusalError(error.status_code, "unknown_route", message)
        return refusal.response(dialect_at(path).error_body)

    return app
