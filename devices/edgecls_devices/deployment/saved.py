"""The board's side of `fetch`, with only the standard library.

A call of `send` or `remove` is appended. `send` gives each file as a line of JSON, and its bytes.
"""

import hashlib
import json
import sys
from pathlib import Path

START = b"\nedgecls frames\n"  # a login script may have spoken first


def send(name: str, regions: list[str], known: list[str]) -> None:
    """The files of those regions. One whose digest is `known` goes without its bytes."""
    (folder, there), fetched = saved_in(name), set(known)
    if unknown := [region for region in regions if region not in there]:
        sys.exit(f"It has no region {unknown[0]!r}. Its regions are: {', '.join(there) or 'none'}.")
    if len(there) > 1 and not regions:
        sys.exit(f"Each region may need other classes. Choose with --region: {', '.join(there)}.")
    sys.stdout.buffer.write(START)
    for home in [folder / region for region in regions or there] or [folder]:
        for path in sorted(home.glob("*/[!.]*")):
            if path.is_file():
                digest = digest_of(content := path.read_bytes())
                content = b"" if digest in fetched else content
                about = {"path": str(path.relative_to(folder)), "digest": digest}
                line = json.dumps(about | {"size": len(content)})
                sys.stdout.buffer.write(b"%b\n%b" % (line.encode(), content))


def remove(name: str, digests: dict[str, str]) -> None:
    """Each path, if it still holds what was fetched."""
    folder, _ = saved_in(name)
    for inside, digest in digests.items():
        if (path := folder / inside).is_file() and digest_of(path.read_bytes()) == digest:
            path.unlink()


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def saved_in(name: str) -> tuple[Path, list[str]]:
    """The service's --save folder, and its regions."""
    try:
        job = json.loads((Path.home() / "deployed" / name / "current/job.json").read_bytes())
    except FileNotFoundError:
        sys.exit(f"Nothing is deployed there under the name {name!r}.")
    if not (save := (job["service"] or {}).get("save")):
        sys.exit("It saves no frames. Deploy again with --save FOLDER.")
    return Path.home() / save, list(job.get("regions", ()))  # a service starts in its user's home
