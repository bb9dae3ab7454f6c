"""The service's web page."""

from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src data:; connect-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
}


def routes() -> list[Route]:
    return [
        Route(path, partial(_send, Path(__file__).with_name(name).read_bytes(), kind))
        for path, (name, kind) in _FILES.items()
    ]


async def _send(content: bytes, kind: str, _: Request) -> Response:
    return Response(content, headers=_HEADERS, media_type=kind)
