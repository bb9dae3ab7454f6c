"""The routes."""

import asyncio
import io
import re
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from time import monotonic, perf_counter
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from edgecls.errors import PictureError
from edgecls.serving import page
from edgecls.serving.access.guard import refuse
from edgecls.serving.camera import Camera
from edgecls.serving.current import CurrentModel
from edgecls.serving.metrics import Metrics
from edgecls.serving.page import previews
from edgecls.serving.service import Service
from edgecls.serving.watchdog import feed_watchdog
from edgecls.system.memory import free_bytes, give_back

BODY_SECONDS = 30
_LONGEST_STEP = 20  # seconds. The camera's thread takes several steps a second, or waits to retry.
_SECONDS_BETWEEN_TRIMS = 10
BODIES_IN_MEMORY = 4  # of the largest size. Smaller ones share that room.
_NO_QUERY = QueryParams()
_BUSY = 503, "The queue is full. Try again shortly.", {"Retry-After": "1"}


class Routes:
    def __init__(self, current: CurrentModel, service: Service) -> None:
        self.current, self.service, self.metrics = current, service, Metrics()
        self.camera = Camera(service.camera, current, service) if service.camera else None
        self.workers = ThreadPoolExecutor(current.loaded.scene.workers)
        self.most_bytes = int(service.max_body_mb * 1e6)
        self.in_hand = self.bytes_in_hand = 0  # only the event loop changes these
        self.last_progress = monotonic()  # of the requests that are with the workers
        self.with_workers = 0
        # A form's file is copied out of its body, and most memory is for decoding.
        self.room_for_bodies = min(
            max(BODIES_IN_MEMORY * self.most_bytes, 128e6), max(self.most_bytes, free_bytes() / 6)
        )
        self.metrics.waiting.set_function(lambda: self.in_hand)
        if self.camera:
            self.metrics.follow_camera(self.camera)

    def app(self) -> Starlette:
        routes = [
            Route("/predict", self.predict, methods=["POST"]),
            Route("/healthz", self.health),
            Route("/metrics", self.scrape),
            Route("/camera", self.snapshot),
            Route("/model", self.describe),
            *page.routes(),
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

    async def describe(self, _: Request) -> Response:
        scene, digest = self.current.loaded
        about = {"name": previews.name_of(scene), "sha256": digest, "camera": bool(self.camera)}
        return JSONResponse(about, headers={"Cache-Control": "no-store"})

    async def scrape(self, _: Request) -> Response:
        return Response(generate_latest(self.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def snapshot(self, _: Request) -> Response:
        if not self.camera:
            return refuse(404, "The service was started without --camera.")
        record = await self._in_worker(self.camera.snapshot)
        return JSONResponse(
            record, 503 if "error" in record else 200, {"Cache-Control": "no-store"}
        )

    async def _answer(self, request: Request, sizes: list[int]) -> Response:
        if self.in_hand > self.service.queue:
            raise HTTPException(*_BUSY)
        query = request.query_params if request.scope["query_string"] else _NO_QUERY
        top = query.get("top", "5")
        if not re.fullmatch("[1-9][0-9]{0,5}", top):
            raise HTTPException(400, "top must be a whole number above 0.")
        name, picture = "-", await self._read_body(request, sizes)
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            name, picture = await _uploaded_file(request, picture)
        start, scene = perf_counter(), self.current.loaded.scene

        def work() -> dict[str, Any]:
            results = scene.predict(picture)
            if "preview" in query:
                return previews.of_photo(scene, results, picture)
            if scene.lone:
                return results[None].to_json(int(top))
            return {"regions": [{"region": n, **r.to_json(int(top))} for n, r in results.items()]}

        try:
            record = await self._in_worker(work)
        except PictureError as error:
            return JSONResponse({"input": name, "error": str(error)}, 400)
        self.metrics.seconds.observe(perf_counter() - start)
        for each in record.get("regions", [record]):
            self.metrics.count_answer("http", each.get("region"), each["label"], each.get("reason"))
        return JSONResponse({"input": name, **record})

    async def _in_worker(self, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if not self.with_workers:
            self.last_progress = monotonic()
        self.with_workers += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self.workers, work)
        finally:
            self.with_workers, self.last_progress = self.with_workers - 1, monotonic()

    def _is_working(self) -> bool:
        """A dead camera is no hang: a restart would not bring it back."""
        steps = [self.last_progress] if self.with_workers else []
        steps += [self.camera.last_step] if self.camera else []
        return all(monotonic() - step < _LONGEST_STEP for step in steps)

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
        chores = [*map(asyncio.create_task, (feed_watchdog(self._is_working), _keep_lean()))]
        yield
        for chore in chores:
            chore.cancel()
        stop.set()
        for thread in threads:
            thread.join(3)
        if self.camera:
            self.camera.close()
        self.workers.shutdown()


async def _keep_lean() -> None:
    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_TRIMS)
        give_back()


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
