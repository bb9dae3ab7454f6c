"""What a board's systemd unit runs: `serve`, with the current release's options."""

import json
import socket
import sys
from pathlib import Path

from edgecls.errors import EdgeclsError
from edgecls.serving import serve

if __name__ == "__main__":
    root = Path.home() / "deployed" / sys.argv[1]
    job = json.loads((root / "current/job.json").read_bytes())
    options = dict(job["service"])
    token = (root / "token").read_text().strip() if options.pop("needs_token") else None
    if root.name != "main":  # several on one board must not share their topics
        options.setdefault("mqtt_name", f"{socket.gethostname().partition('.')[0]}-{root.name}")
    try:
        serve(root / "current" / job["file"], token=token, loading=job["loading"], **options)
    except EdgeclsError as error:
        sys.exit(str(error))
