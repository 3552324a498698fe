"""The error that users see."""


class HdcastError(ValueError):
    """A problem the user can fix. The message is one line that names the cause and the remedy."""
