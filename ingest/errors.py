"""The one error that users see."""


class InputError(Exception):
    """Input that cannot be used. The message is one line: the file, the place and the cause."""
