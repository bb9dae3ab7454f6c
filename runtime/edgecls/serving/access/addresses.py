"""Network addresses."""

import ipaddress
from functools import lru_cache


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(64)
def host_name(header: bytes) -> tuple[str, bool]:
    """The name in a Host header, and whether it is an IP address."""
    text = header.decode("latin-1")
    name = text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]
    try:
        return name, bool(ipaddress.ip_address(name))
    except ValueError:
        return name, False
