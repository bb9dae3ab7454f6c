"""`edgecls label` in a process of its own, a client of its HTTP interface, and a simulated user."""

import random
import re
import shutil
import signal
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager
from time import perf_counter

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


def flat_copy(source, folder, seed=0):
    """The images under names that say nothing, and the true label for each name."""
    files, truth = sorted(source.glob("*/*")), {}
    random.Random(seed).shuffle(files)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for number, path in enumerate(files):
        truth[name := f"{number}{path.suffix}"] = path.parent.name
        shutil.copy2(path, folder / name)
    return truth


def answer(group, truth):
    """The actions that it takes, and the request."""
    own = {each["number"]: truth[each["name"]] for each in group["pictures"]}
    ((label, _),) = Counter(own.values()).most_common(1)
    chosen = [number for number in own if own[number] == label]
    others = [number for number in own if own[number] != label]
    return 1 + len(others), {"label": label, "pictures": chosen, "others": others}


def follow_the_page(page, truth, actions):
    """The seconds that each request took."""
    seconds = []
    while page.state["group"]:
        cost, request = answer(page.state["group"], truth)
        if (actions := actions - cost) < 0:
            break
        began = perf_counter()
        page.act("name", **request)
        seconds.append(perf_counter() - began)
    return seconds
