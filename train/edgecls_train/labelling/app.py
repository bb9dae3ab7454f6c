"""The routes of the labelling page."""

import json
import re
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from edgecls.errors import EdgeclsError, OptionError
from edgecls.serving import page
from edgecls.system.records import RecordError, build
from edgecls_train.labelling.session import OutOfDateError, Record, Request, Session

_MOST_BYTES = 1 << 20
_TILE, _LARGE = 320, 1600  # pixels on the longest side
_DEFAULTS: Record = {"pictures": [], "others": [], "label": "", "new_label": "", "crop": None}
# Another site's page sends no Origin for an image, so the browser has to keep it from that page.
_PRIVATE = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}


def make_app(session: Session) -> Starlette:
    def state(_: HttpRequest) -> Response:
        return _json(session.state())

    def browse(request: HttpRequest) -> Response:
        query = request.query_params
        if not re.fullmatch("[0-9]{1,9}", start := query.get("start", "0")):
            raise OptionError("start must be a whole number.")
        return _json(session.page_of(query.get("label"), int(start)))

    def picture(request: HttpRequest) -> Response:
        query, number = request.query_params, request.path_params["number"]
        content = session.jpeg(number, _LARGE if "large" in query else _TILE, "whole" in query)
        return Response(content, media_type="image/jpeg", headers=_PRIVATE)

    async def act(request: HttpRequest) -> Response:
        if int(request.headers.get("content-length", _MOST_BYTES + 1)) > _MOST_BYTES:
            return _json({"error": "An action needs a Content-Length of at most 1 MiB."}, 413)
        try:
            asked = build(Request, _DEFAULTS | json.loads(await request.body()))
        except (RecordError, ValueError, TypeError, RecursionError) as error:
            raise OptionError(f"The action cannot be read: {error}.") from error
        await run_in_threadpool(session.act, asked)
        return await run_in_threadpool(state, request)

    def refuse(_: HttpRequest, error: Exception) -> Response:
        if isinstance(error, OSError):
            told = f"Nothing was changed. {error.filename}: {error.strerror}."
            return _json({"error": told}, 409)
        return _json({"error": str(error)}, 409 if isinstance(error, OutOfDateError) else 400)

    routes = [
        Route("/state", state),
        Route("/browse", browse),
        Route("/pictures/{number:int}", picture),
        Route("/actions", act, methods=["POST"]),
        *page.routes(Path(__file__).with_name("page")),
    ]
    return Starlette(routes=routes, exception_handlers={EdgeclsError: refuse, OSError: refuse})


def _json(record: Record, status: int = 200) -> Response:
    """In ASCII, since a file's name may be no valid text."""
    return Response(json.dumps(record), status, _PRIVATE, "application/json")
