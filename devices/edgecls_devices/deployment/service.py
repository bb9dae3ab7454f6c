"""What a board's systemd unit runs: `serve`, with the current release's options."""

import json
import sys
from pathlib import Path

from edgecls.errors import EdgeclsError
from edgecls.serving import serve

if __name__ == "__main__":
    root = Path.home() / "deployed" / sys.argv[1]
    job = json.loads((root / "current/job.json").read_bytes())
    options = dict(job["service"])
    token = (root / "token").read_text().strip() if options.pop("needs_token") else None
    try:
        serve(root / "current/model", token=token, loading=job["loading"], **options)
    except EdgeclsError as error:
        sys.exit(str(error))
