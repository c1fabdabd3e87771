"""OAUTHBEARER tokens from a function of the user's, such as the signer for Amazon MSK's IAM."""

import pkgutil
from collections.abc import Callable
from typing import Any

from ccrwatch.ingest.errors import InputError

_LATEST_SECONDS = 1e11  # the year 5138; a later expiry is in milliseconds


class TokenSource:
    """The client's `oauth_cb`. It runs on the client's own thread, so a failure is kept to be reported."""

    def __init__(self, name: str) -> None:
        self.failure = ""
        try:
            self._function: Callable[[str | None], Any] = pkgutil.resolve_name(name)
        except ValueError:
            raise InputError("oauth_cb must name a function, as MODULE:FUNCTION") from None
        except (ImportError, AttributeError) as error:
            raise InputError(f"oauth_cb: {error}") from None

    def __call__(self, config: str | None) -> tuple[Any, ...]:
        try:
            token, expiry, *more = self._function(config)
            return token, float(expiry / 1000 if expiry > _LATEST_SECONDS else expiry), *more
        except Exception as error:
            self.failure = f"oauth_cb gave no token and expiry: {type(error).__name__}: {error}"
            raise
