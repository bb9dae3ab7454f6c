"""Addresses that may hold a password: reading them as they are typed, and never showing one."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from edgecls.errors import OptionError

# A mistyped address counts too, since it would otherwise be reported as a missing file.
ADDRESS = r".*://.+|\W*(rts?p|rtmp|http|mqtt)s?(:|;?/).+|\W*[\w.-]+:[^\\/].*@.+|.+/.*\?\w+=.*"
_SECRET = re.compile(r"\{(env|file):([^{}]+)\}")
_HOST = re.compile(r"(\[[\w:.%]+\]|[\w.-]+)(:\d*)?")


def with_secrets(address: str, folder: Path = Path()) -> str:
    """Fill in `env:NAME`, or each `{env:NAME}` and `{file:PATH}`.

    That keeps a password out of the process list, and out of a scene file that is shared.
    """
    if whole := re.fullmatch(r"(env):(\w+)", address) or _SECRET.fullmatch(address):
        return _secret(whole[1], whole[2], folder).strip("'\"")  # Docker keeps quotes
    if "://" not in address:
        return address
    from urllib.parse import quote

    return _SECRET.sub(lambda part: quote(_secret(part[1], part[2], folder), safe=""), address)


def names_a_secret(address: str) -> bool:
    return address.startswith("env:") or bool(_SECRET.search(address))


def _secret(kind: str, name: str, folder: Path) -> str:
    if kind == "env":
        value, missing = os.environ.get(name, ""), f"The environment variable {name} is not set."
    else:
        from edgecls.system.text import read_text

        path = folder / os.path.expanduser(name)  # noqa: PTH111
        value, missing = read_text(path) if path.is_file() else "", f"{path} is missing or empty."
    if not value.strip():
        raise OptionError(missing)
    return value.strip()


def well_formed(address: str) -> str:
    """With the password escaped. Otherwise a part of it could be looked up as a host."""
    from urllib.parse import quote

    if not (parts := _parts(address)):
        raise OptionError(
            f"It is unclear which host {without_secrets(address)} means. Write "
            "SCHEME://USER:PASSWORD@HOST/PATH, with any other @ as %40, and in the password / as "
            "%2F and ? as %3F."
        )
    scheme, user, host, rest = parts
    return f"{scheme.lower()}://{quote(user, safe=':%') + '@' if user else ''}{host}{rest}"


def without_secrets(name: str) -> str:
    """An address's scheme and host. Any other part may be a password, and would end up in logs."""
    if not re.fullmatch(ADDRESS, name, re.IGNORECASE | re.DOTALL):
        return name
    if not (parts := _parts(name)):
        opening = re.match(r"(?i)[a-z]+(?=[:;]?/)", name)
        return f"{opening[0]}://…" if opening else "…"
    scheme, _, host, rest = parts
    # With an @ further on, what looks like a host and port may be a user and half a password.
    return f"{scheme}://{host.partition(':')[0] if '@' in rest else host}"


def scrubbed(message: str, arguments: Iterable[str]) -> str:
    """For an error that may quote an argument, wherever on the command line it was put."""
    for argument in arguments:
        value = argument.partition("=")[2] if argument.startswith("--") else argument
        if (safe := without_secrets(value)) != value:
            for spelling in value, repr(value)[1:-1], str(PurePath(value)):
                message = message.replace(spelling, safe)
    return message


def _parts(address: str) -> tuple[str, str, str, str] | None:
    """The scheme, user and password, host and port, and the rest. None if it is unclear."""
    if not (found := re.fullmatch(r"(?s)(\w+)://([^/?#]*)(.*)", address)):
        return None
    scheme, authority, rest = found.groups()
    if "@" in rest:
        more, _, after = rest.rpartition("@")
        if re.search("[/?]", more) and _HOST.fullmatch(authority.rpartition("@")[2]):
            # Only in a query is an @ likelier than a password that starts with digits.
            clear = "@" not in authority and (":" not in authority or re.search("/.*[?]", more))
            return (scheme, "", authority, rest) if clear else None
        host = re.split("[/?#]", after)[0]
        authority, rest = f"{authority}{more}@{host}", after[len(host) :]
    user, _, host = authority.rpartition("@")
    return (scheme, user, host, rest) if _HOST.fullmatch(host) else None
