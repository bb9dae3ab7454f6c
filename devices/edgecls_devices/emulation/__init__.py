"""Running the real runtime, with real Arm wheels, under QEMU."""

from edgecls_devices.emulation.counting import Count, count_instructions
from edgecls_devices.emulation.emulator import Emulator, prepare

__all__ = ["Count", "Emulator", "count_instructions", "prepare"]
