"""Putting a model on a board. `deploying` is the outline here, and `onboard` is the one there."""

from edgecls_devices.deployment.bundle import Deployment, write_bundle
from edgecls_devices.deployment.deploying import deploy, roll_back
from edgecls_devices.deployment.fetching import fetch

__all__ = ["Deployment", "deploy", "fetch", "roll_back", "write_bundle"]
