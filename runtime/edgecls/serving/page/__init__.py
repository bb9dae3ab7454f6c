"""The service's web page."""

from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_HERE = Path(__file__).parent
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src data: blob:; connect-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
}


def routes(folder: Path = _HERE) -> list[Route]:
    """For the page whose three files are in `folder`."""
    files = {
        "/": (folder / "index.html", "text/html"),
        "/page.css": (folder / "page.css", "text/css"),
        "/page.js": (folder / "page.js", "text/javascript"),
        "/parts.js": (_HERE / "parts.js", "text/javascript"),
    }
    return [
        Route(path, partial(_send, file.read_bytes(), kind)) for path, (file, kind) in files.items()
    ]


async def _send(content: bytes, kind: str, _: Request) -> Response:
    return Response(content, headers=_HEADERS, media_type=kind)
