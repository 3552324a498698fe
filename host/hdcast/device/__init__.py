"""Real boards: installing a model, streaming rows to it, and fetching what it has learned."""

from hdcast.device.client import SerialTarget
from hdcast.device.deploying import Deployment, deploy
from hdcast.device.layout import board_files
from hdcast.device.pulling import pull, with_saved_state
from hdcast.device.timing import BoardTiming, time_board

__all__ = [
    "BoardTiming",
    "Deployment",
    "SerialTarget",
    "board_files",
    "deploy",
    "pull",
    "time_board",
    "with_saved_state",
]
