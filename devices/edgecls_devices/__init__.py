"""Boards: their profiles, what a model costs on them, and running on them under emulation."""

from edgecls_devices.estimates import Estimate, NetworkWork, PhotoWork, Speed, find_speed
from edgecls_devices.profile import Memory, Profile, all_profiles, find_profile

__all__ = [
    "Estimate",
    "Memory",
    "NetworkWork",
    "PhotoWork",
    "Profile",
    "Speed",
    "all_profiles",
    "find_profile",
    "find_speed",
]
