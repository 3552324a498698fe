"""Reading sensor logs and tables as people save them."""

from hdcast.logs.log import Log, Request

__all__ = ["Log", "Request"]
