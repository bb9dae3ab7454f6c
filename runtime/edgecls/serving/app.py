"""The routes."""

import asyncio
import base64
import hashlib
import io
import re
import threading
from collections.abc import AsyncGenerator, AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from edgecls.preprocessing.unreadable import or_unreadable
from edgecls.serving.camera import Camera
from edgecls.serving.current import CurrentModel
from edgecls.serving.guard import refuse
from edgecls.serving.metrics import Metrics
from edgecls.serving.service import Service
from edgecls.system.memory import free_bytes

BODY_SECONDS = 30
BODIES_IN_MEMORY = 4  # of the largest size. Smaller ones share that room.
_BUSY = 503, "The queue is full. Try again shortly.", {"Retry-After": "1"}


class Routes:
    def __init__(self, current: CurrentModel, service: Service) -> None:
        self.current, self.service, self.metrics = current, service, Metrics()
        self.camera = Camera(service.camera, current, service) if service.camera else None
        self.workers = ThreadPoolExecutor(current.loaded.model.workers)
        self.most_bytes = int(service.max_body_mb * 1e6)
        self.in_hand = self.bytes_in_hand = 0  # only the event loop changes these
        # A form's file is copied out of its body, and most memory is for decoding.
        self.room_for_bodies = min(
            max(BODIES_IN_MEMORY * self.most_bytes, 128e6), max(self.most_bytes, free_bytes() / 6)
        )
        self.metrics.waiting.set_function(lambda: self.in_hand)
        if camera := self.camera:
            self.metrics.follow_camera(lambda: not camera.problem, lambda: camera.age_seconds)

    def app(self) -> Starlette:
        routes = [
            Route("/predict", self.predict, methods=["POST"]),
            Route("/healthz", self.health),
            Route("/metrics", self.scrape),
            Route("/camera", self.snapshot),
            Route("/", page),
        ]
        return Starlette(routes=routes, lifespan=self._running)

    async def predict(self, request: Request) -> Response:
        sizes: list[int] = []  # of the body's pieces
        self.in_hand += 1
        try:
            response = await self._answer(request, sizes)
        except HTTPException as error:
            response = refuse(error.status_code, error.detail, dict(error.headers or {}))
        except MemoryError:  # other requests' pictures have taken the room that this body needs
            response = refuse(*_BUSY)
        finally:
            self.in_hand -= 1
            self.bytes_in_hand -= sum(sizes)
        self.metrics.requests.labels(response.status_code).inc()
        return response

    async def health(self, _: Request) -> Response:
        about = {"model": self.current.loaded.sha256, "camera": bool(self.camera)}
        if self.camera and self.camera.problem:  # the reason names a host, so it is in /camera
            failure = {"status": "unhealthy", "error": "The camera gives no fresh frame."}
            return JSONResponse(failure | about, 503)
        return JSONResponse({"status": "ok", **about})

    async def scrape(self, _: Request) -> Response:
        return Response(generate_latest(self.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def snapshot(self, _: Request) -> Response:
        if not self.camera:
            return refuse(404, "The service was started without --camera.")
        record = await asyncio.get_running_loop().run_in_executor(
            self.workers, self.camera.snapshot
        )
        return JSONResponse(
            record, 503 if "error" in record else 200, {"Cache-Control": "no-store"}
        )

    async def _answer(self, request: Request, sizes: list[int]) -> Response:
        if self.in_hand > self.service.queue:
            raise HTTPException(*_BUSY)
        top = request.query_params.get("top", "5") if request.scope["query_string"] else "5"
        if not re.fullmatch("[1-9][0-9]{0,5}", top):
            raise HTTPException(400, "top must be a whole number above 0.")
        name, picture = "-", await self._read_body(request, sizes)
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            name, picture = await _uploaded_file(request, picture)
        start, model = perf_counter(), self.current.loaded.model

        def work() -> dict[str, Any]:
            return or_unreadable(model.predict, picture).to_json(int(top))

        record = await asyncio.get_running_loop().run_in_executor(self.workers, work)
        if "error" not in record:
            self.metrics.seconds.observe(perf_counter() - start)
            self.metrics.count_answer("http", record["label"], record.get("reason"))
        return JSONResponse({"input": name, **record}, 400 if "error" in record else 200)

    async def _read_body(self, request: Request, sizes: list[int]) -> bytes:
        too_large = 413, f"The body is over the limit of {self.service.max_body_mb:g} MB."
        if int(request.headers.get("content-length", 0)) > self.most_bytes:
            raise HTTPException(*too_large)
        body = io.BytesIO()  # which hands over its bytes without a copy
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    sizes.append(body.write(chunk))
                    self.bytes_in_hand += len(chunk)
                    if body.tell() > self.most_bytes:
                        raise HTTPException(*too_large)
                    if self.bytes_in_hand > self.room_for_bodies:
                        raise HTTPException(*_BUSY)
        except (TimeoutError, ClientDisconnect) as error:
            raise HTTPException(408, f"The body did not come within {BODY_SECONDS} s.") from error
        return body.getvalue()

    @asynccontextmanager
    async def _running(self, _: Starlette) -> AsyncIterator[None]:
        stop, metrics = threading.Event(), self.metrics
        jobs: list[Any] = [(self.current.follow, lambda how: metrics.reloads.labels(how).inc())]
        if self.camera:
            jobs.append((self.camera.run, partial(metrics.count_answer, "camera")))
        threads = [
            threading.Thread(None, job, args=(stop, count), daemon=True) for job, count in jobs
        ]
        for thread in threads:
            thread.start()
        yield
        stop.set()
        for thread in threads:
            thread.join(3)
        if self.camera:
            self.camera.close()
        self.workers.shutdown()


async def page(_: Request) -> Response:
    text = Path(__file__).with_name("page.html").read_text("utf-8")
    (script,) = re.findall("<script>(.*)</script>", text, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src blob: data:; connect-src 'self'; frame-ancestors 'none'; form-action 'none'"
    )
    return HTMLResponse(text, headers={"Content-Security-Policy": policy})


async def _uploaded_file(request: Request, body: bytes) -> tuple[str, bytes]:
    async def whole() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(request.headers, whole(), max_files=1, max_fields=16)
    parser.spool_max_size = len(body)  # it is in memory already: spare the SD card
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, "The form is damaged, or has more than one file.") from error
    for file in form.values():
        if not isinstance(file, str):
            return file.filename or "-", await file.read()
    raise HTTPException(400, "The form has no file. With curl, use: -F file=@photo.jpg")
