"""`edgecls serve` in a process of its own, and something for it to call."""

import json
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
from prometheus_client.parser import text_string_to_metric_families

from processes import EDGECLS, running, wait_for


@contextmanager
def served(model, *flags, program=EDGECLS, **options):
    command = [*program, "serve", model, "--port", 0, *flags]
    with running(*command, stderr=subprocess.PIPE, text=True, **options) as process:
        log = []
        threading.Thread(
            target=lambda: [log.append(n) for n in process.stderr], daemon=True
        ).start()
        wait_for(lambda: "Next:" in "".join(log) or process.poll() is not None)
        assert process.poll() is None, "".join(log)
        port = int(re.search(r":(\d+)/", "".join(log))[1])
        limits = httpx.Limits(max_connections=100, max_keepalive_connections=100)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, limits=limits) as client:
            yield SimpleNamespace(
                get=client.get,
                post=client.post,
                port=port,
                log=log,
                process=process,
                url=str(client.base_url),
            )
        process.terminate()
        process.wait(20)
    assert "Traceback" not in "".join(log)


def figure(service, name, **labels):
    families = text_string_to_metric_families(service.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


@contextmanager
def hook(status, **headers):
    """A webhook's host, and what it has been sent."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.do_GET()

        def do_GET(self):
            calls.append(self.command)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}", calls
        finally:
            server.shutdown()
