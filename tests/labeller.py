"""`edgecls label` in a process of its own, and a client of its HTTP interface."""

import re
import signal
import subprocess
import threading
from contextlib import contextmanager

import httpx

from processes import EDGECLS, running, wait_for


class Page:
    def __init__(self, client, process, log):
        self.client, self.process, self.log, self.url = client, process, log, str(client.base_url)
        self.refresh()

    def refresh(self):
        self.state = self.client.get("/state").json()
        return self.state

    def wait_until_read(self, seconds=60):
        wait_for(lambda: self.refresh()["finished"], seconds)

    def act(self, action, status=200, **details):
        body = {"action": action, "version": self.state["version"], **details}
        response = self.client.post("/actions", json=body)
        assert response.status_code == status, response.text
        if status == 200:
            self.state = response.json()
        return response.json()


@contextmanager
def labelled(data, *flags, port=0, **options):
    command = [*EDGECLS, "label", data, "--port", port, *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with running(*command, **pipes, **options) as process:
        log = []
        reader = threading.Thread(target=lambda: [log.append(n) for n in process.stdout])
        reader.start()
        wait_for(lambda: "Ctrl-C" in "".join(log) or process.poll() is not None)
        found = re.search(r"http://\S+:(\d+)/(?:#token=(\S+))?", "".join(log))
        assert found, log
        headers = {"Authorization": f"Bearer {found[2]}"} if found[2] else {}
        address = f"http://127.0.0.1:{found[1]}"
        with httpx.Client(base_url=address, timeout=60, headers=headers) as client:
            yield Page(client, process, log)
        process.send_signal(signal.SIGINT)
        reader.join(60)
    assert "Traceback" not in "".join(log), "".join(log)


def labels_on_disk(folder):
    """By each file's name: the first folder that it is in, or None."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    found = (path.parts for path in paths if not path.parts[0].startswith("."))
    return {parts[-1]: parts[0] if parts[1:] else None for parts in found}
