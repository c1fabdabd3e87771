"""A token source for a broker that takes unsigned tokens. Like MSK's signer, it counts in milliseconds."""

import base64
import json
import time

LIFE_S = 15  # with much less, a busy machine renews too late


def token(user):
    expiry_s = time.time() + LIFE_S
    parts = [{"alg": "none"}, {"sub": user, "iat": time.time() - 1, "exp": expiry_s}]
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts]
    return ".".join([*encoded, ""]), int(expiry_s * 1000)


def no_token(_):
    raise LookupError("no credentials were found")
