"""The manual's page for a browser, set up as the manual says."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from processes import free_port, is_listening, program, running, wait_for

MANUAL = Path(__file__).parents[1] / "docs/microcontrollers.md"


def install(folder):
    (folder / "index.html").write_text(re.search(r"(?s)```html\n(.*?)```", MANUAL.read_text())[1])
    flags = ["--silent", "--ignore-scripts", "--no-audit", "--no-update-notifier", "--prefix", "."]
    subprocess.run(
        [program("npm"), "install", "onnxruntime-web@1.31.1", *flags], cwd=folder, check=True
    )
    return folder


@contextmanager
def labeller(page, folder, model):
    """A function from a photo's path to the label that the page shows."""
    shutil.copy(model, folder / "model.int8.onnx")
    port = free_port()
    server = sys.executable, "-m", "http.server", "--bind", "127.0.0.1", port
    with running(*server, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_for(lambda: is_listening(port))
        page.goto(f"http://127.0.0.1:{port}")
        page.wait_for_selector("input:enabled")

        def label(photo):
            page.evaluate("document.querySelector('output').textContent = ''")
            page.set_input_files("input", photo)
            return page.wait_for_function(
                "document.querySelector('output').textContent"
            ).json_value()

        yield label
