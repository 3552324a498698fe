"""Real boards: installing a model, streaming rows to it, and fetching what it has learned."""

from hdcast.deploy.pico.client import SerialTarget
from hdcast.deploy.pico.deploying import Deployment, deploy
from hdcast.deploy.pico.layout import board_files
from hdcast.deploy.pico.pulling import pull, with_saved_state
from hdcast.deploy.pico.timing import BoardTiming, time_board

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
