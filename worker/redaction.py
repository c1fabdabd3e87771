"""Keep secrets out of error messages, also when a slip of the hand put one in the wrong place."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

HIDDEN = "***"
_LONG = 24  # characters

# A name that takes a secret, what parts it from its value, and the value.
_SECRET = re.compile(
    r"(?:pass\w*|pw\w*|secret|jaas\.config|bearer\.config|key\.pem)(\.file\b)?['\"]?(?:[\s=:]+(.*))?$",
    re.I | re.S,
)
_PROPERTY = re.compile(r"(sasl|ssl)[._-]|^(--?)?(password|secret)\b(?!\.)", re.I)
_BARE_PROPERTY = re.compile(r"(-X)?(sasl|ssl)\.[\w.]+=?")
_OPTION = re.compile(r"-X.*|--[a-z-]+(=.*)?|-[a-z]")


def redact(message: str, secrets: Iterable[str]) -> str:
    """The message without these texts, as they are or as `repr` shows them."""
    forms = {form for secret in secrets for form in (secret.strip(), repr(secret)[1:-1]) if form.strip()}
    for form in sorted(forms, key=len, reverse=True):
        message = re.sub(rf"(?<![\w.]){re.escape(form)}(?!\.?\w)", HIDDEN, message)
        if len(form) > _LONG and form[:_LONG] in message:  # librdkafka cuts a long message short
            message = message.partition(form[:_LONG])[0] + HIDDEN
    return message


def redact_command_error(message: str, arguments: Sequence[str]) -> str:
    """The message without the command line's secrets."""
    if any(map(_PROPERTY.search, arguments)):
        message = re.sub(r"(unexpected extra arguments? )\(.*", rf"\1({HIDDEN})", message, flags=re.S)
        message = re.sub(r"(No such option:? )'?(?!--?[a-z][a-z._-]*\b)-\S*", rf"\1{HIDDEN}", message)
    return redact(message, _secrets_among(arguments))


def _secrets_among(arguments: Sequence[str]) -> list[str]:
    """The values of a command line's secret properties, and the stray words after them."""
    secrets: list[str] = []
    follows_a_name = lacks_its_value = False
    for argument in arguments:
        is_option = _OPTION.fullmatch(argument) and not lacks_its_value
        if _PROPERTY.search(argument) and (match := _SECRET.search(argument)):
            is_file, value = match.groups()
            secrets += [value] if value and not is_file else []
            follows_a_name, lacks_its_value = not (is_file and value), not value
        elif _BARE_PROPERTY.fullmatch(argument):  # perhaps a secret's name, misspelt
            follows_a_name = lacks_its_value = True
        elif follows_a_name and not is_option:
            if argument != "=" and not _is_a_file(argument):
                # click names an unknown option by its first letter, or up to its "=".
                secrets += [argument, argument.partition("=")[0], argument[:2] * argument.startswith("-")]
            lacks_its_value = argument == "="
        else:
            follows_a_name = False
    return secrets


def _is_a_file(argument: str) -> bool:
    try:
        return Path(argument).exists()
    except OSError:  # too long for a name
        return False
