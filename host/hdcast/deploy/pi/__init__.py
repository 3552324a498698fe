"""A Raspberry Pi under Linux: the folder that serves a model, and installing it over ssh."""

from hdcast.deploy.pi.deploying import deploy, pull
from hdcast.deploy.pi.folder import export_folder

__all__ = ["deploy", "export_folder", "pull"]
