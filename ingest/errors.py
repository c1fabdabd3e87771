"""The one error that users see."""


class InputError(Exception):
    """Input that cannot be used. The message is one line: the file, the place and the cause.

    >>> ccrwatch.load("payments.csv")
    Traceback (most recent call last):
    ccrwatch.ingest.errors.InputError: payments.csv: not a ccrwatch model...
    """
