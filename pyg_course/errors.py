"""The one exception that the command line shows without a traceback."""


class InputError(ValueError):
    """A file or setting cannot be used. The message names the place, the cause and the remedy."""
