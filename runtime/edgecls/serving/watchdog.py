"""Telling systemd that the service still works, so that it restarts one that hangs."""

import asyncio
import os
import re
import socket
from collections.abc import Callable
from contextlib import suppress

_BEATS_IN_A_PERIOD = 4


async def feed_watchdog(is_working: Callable[[], bool]) -> None:
    """It ends at once unless the unit has `WatchdogSec`."""
    address, microseconds = os.environ.get("NOTIFY_SOCKET"), os.environ.get("WATCHDOG_USEC")
    if not (address and microseconds):
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.setblocking(False)
        while True:
            if is_working():
                with suppress(OSError):
                    systemd.sendto(b"WATCHDOG=1", re.sub("^@", "\0", address))
            await asyncio.sleep(int(microseconds) / 1e6 / _BEATS_IN_A_PERIOD)
