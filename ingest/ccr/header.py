"""The line at the top of a .ccr file that states the file's own layout."""

from dataclasses import replace
from urllib.parse import quote, unquote

from ccrwatch.ingest.ccr.layout import HEADER_BYTES, Layout
from ccrwatch.ingest.errors import InputError

MAGIC = b"CCR1 "

_REQUIRED = {"id": "id_bytes", "time": "time_bytes", "slots": "slots", "recipe": "recipe"}
_OPTIONAL = {"format": "time_format", "zone": "zone"}  # written only when they are not the default
_NUMBERS = ("id", "time", "slots")


def format_header(layout: Layout) -> bytes:
    default = Layout()
    unusual = {
        key: name for key, name in _OPTIONAL.items() if getattr(layout, name) != getattr(default, name)
    }
    fields = (f"{key}={quote(str(getattr(layout, name)))}" for key, name in (_REQUIRED | unusual).items())
    header = MAGIC + " ".join(fields).encode()
    if len(header) >= HEADER_BYTES:
        raise InputError(f"the recipe name {layout.recipe!r} does not fit in a {HEADER_BYTES}-byte header")
    return header.ljust(HEADER_BYTES - 1) + b"\n"


def parse_header(header: bytes) -> Layout:
    if len(header) < HEADER_BYTES or not header.endswith(b"\n") or not header.isascii():
        raise InputError(f"the header is not a line of {HEADER_BYTES} ASCII bytes")
    fields = dict(word.partition("=")[::2] for word in header.decode().split())
    for key in _REQUIRED:
        if key not in fields:
            raise InputError(f"the header has no {key}=")
    settings = {
        name: int(fields[key]) if key in _NUMBERS and fields[key].isdigit() else unquote(fields[key])
        for key, name in (_REQUIRED | _OPTIONAL).items()
        if key in fields
    }
    try:
        return Layout.from_dict(settings)
    except InputError as error:
        raise InputError(f"in the header, {error}") from None


def choose_layout(header: bytes, given: Layout | None) -> Layout:
    """A file's own header stands. A given layout of the same widths adds what a header leaves out."""
    if given is None:
        if not header.startswith(MAGIC):
            raise InputError(
                "no CCR1 header. A bank's own .ccr file needs --layout, which "
                "`ccrwatch inspect --layout-out` proposes; a table needs `ccrwatch encode` first"
            )
        return parse_header(header)
    if not header.startswith(MAGIC + b"id="):
        return given
    own = parse_header(header)
    widths = ("header_bytes", "id_bytes", "time_bytes", "slots")
    if all(getattr(own, name) == getattr(given, name) for name in widths) and b" zone=" not in header:
        return replace(given, recipe=own.recipe)
    return own
