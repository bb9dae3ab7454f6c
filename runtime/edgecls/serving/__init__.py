"""The HTTP service. `app` has the routes, `guard` decides who may call them."""

from edgecls.errors import require_extra

require_extra("serve", "Serving", "starlette", "uvicorn", "prometheus_client", "python_multipart")

from edgecls.serving.server import serve  # noqa: E402
from edgecls.serving.service import Service  # noqa: E402

__all__ = ["Service", "serve"]
