"""The one error that users see."""

from ccrwatch.ingest.privacy import mask_cards


class InputError(Exception):
    """Input that cannot be used. The message is one line: the file, the place and the cause.

    >>> ccrwatch.load("payments.csv")
    Traceback (most recent call last):
    ccrwatch.ingest.errors.InputError: payments.csv: not a ccrwatch model...
    """

    def __init__(self, message: str) -> None:
        super().__init__(mask_cards(message))
