class Error(Exception):
    """A recording or a reading failed. The message names the cause."""

    __module__ = "gputape"


class TapeWarning(UserWarning):
    """What is being read is not the whole run, or cannot be taken at face value."""

    __module__ = "gputape"
