"""Real boards: installing a model, streaming rows to it, and fetching what it has learned."""

from hdcast.deploy.pico.client import SerialTarget
from hdcast.deploy.pico.deploying import Deployment, deploy
from hdcast.deploy.pico.layout import board_files
from hdcast.deploy.pico.pulling import pull, pull_stored
from hdcast.deploy.pico.timing import BoardTiming, time_board
from hdcast.deploy.saved import with_saved_state

__all__ = [
    "BoardTiming",
    "Deployment",
    "SerialTarget",
    "board_files",
    "deploy",
    "pull",
    "pull_stored",
    "time_board",
    "with_saved_state",
]
