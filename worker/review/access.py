"""Who may use the page, and from where."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from urllib.parse import unquote, urlsplit

from flask import Request, Response
from werkzeug.exceptions import Forbidden, Unauthorized

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.privacy import quoted

USUAL_USER_HEADER = "X-Forwarded-User"

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_NAME_COOKIE = "ccrwatch-analyst"
_SCRIPT_HEADER = "X-Requested-With"  # another site's script cannot set it without our leave
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

Network = IPv4Network | IPv6Network


@dataclass(frozen=True)
class Access:
    """With `proxies`, they alone are let in, and name the analyst. Without, the token lets in."""

    analyst: str = ""  # of the token's holder, until she gives another name
    hosts: tuple[str, ...] = ()  # by which browsers reach the page, besides loopback
    proxies: tuple[Network, ...] = ()
    user_header: str = USUAL_USER_HEADER
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)

    def admit(self, request: Request) -> str:
        """The analyst's name. Raises Unauthorized or Forbidden."""
        if host_name(request.headers.get("Host", "")) not in (*_LOOPBACK_NAMES, *self.hosts):
            raise Forbidden("This page is not served under that name. If it should be, give it with --host.")
        if self._is_cross_site(request):
            raise Forbidden("The request did not come from this page.")
        return self._named_by_proxy(request) if self.proxies else self._token_holder(request)

    def seal(self, request: Request, response: Response) -> Response:
        response.headers.update(_HEADERS)
        if not self.proxies and self._is_token(request.args.get("token", "")):
            response.set_cookie(_token_cookie(request), self.token, httponly=True, samesite="Lax")
        return response

    def _is_cross_site(self, request: Request) -> bool:
        """Another site may link to the page, and nothing else."""
        headers, is_reading = request.headers, request.method in ("GET", "HEAD")
        if is_reading and headers.get("Sec-Fetch-Dest") == "document":
            return False
        if headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
            return True
        origin = headers.get("Origin", f"//{headers['Host']}").partition("//")[2]
        is_proxys = bool(self.proxies) and host_name(origin) in self.hosts  # it may have changed the Host
        is_own = origin == headers["Host"] or is_proxys
        return not (is_own and (is_reading or _SCRIPT_HEADER in headers))

    def _named_by_proxy(self, request: Request) -> str:
        peer = ip_address(request.remote_addr or "0.0.0.0")
        if not any(peer in network for network in self.proxies):
            raise Forbidden("This page is reached through your team's sign-in, and not directly.")
        name = request.headers.get(self.user_header, "").encode("latin-1").decode(errors="replace").strip()
        if not name:
            raise Unauthorized(f"The proxy named no user in {self.user_header}. Sign in again.")
        return name

    def _token_holder(self, request: Request) -> str:
        if not self._is_token(request.args.get("token", request.cookies.get(_token_cookie(request), ""))):
            raise Unauthorized("Open the link that `ccrwatch review` printed. Each start prints a new one.")
        return unquote(request.cookies.get(_NAME_COOKIE, "")).strip() or self.analyst or "analyst"

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), self.token.encode())


def parse_network(text: str) -> Network:
    try:
        network = ip_network(text.strip(), strict=False)
    except ValueError:
        raise InputError(
            f"--proxy takes an address or a range like 10.1.2.0/24, not {quoted(text)}"
        ) from None
    if network.prefixlen == 0:
        raise InputError(f"--proxy {network} would let anyone claim any name; give the proxy's own addresses")
    return network


def host_name(address: str) -> str:
    """Of HOST, HOST:PORT or a URL, in lower case. Empty if it is none of them."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else parts.hostname or ""


def _token_cookie(request: Request) -> str:
    """A browser shares cookies among ports, and two pages may run on one machine."""
    return f"ccrwatch-token-{request.headers.get('Host', '').rpartition(':')[2].encode().hex()}"
