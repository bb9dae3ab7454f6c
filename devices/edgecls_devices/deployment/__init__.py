"""Putting a model on a board. `deploying` is the outline here, and `onboard` is the one there."""

from edgecls_devices.deployment.bundle import Deployment, write_bundle
from edgecls_devices.deployment.deploying import deploy, roll_back

__all__ = ["Deployment", "deploy", "roll_back", "write_bundle"]
