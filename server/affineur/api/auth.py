"""The rights that a caller holds: those of its key, or all of them on a server without keys."""

import base64
import hashlib
import hmac
import re
from collections.abc import Collection, Mapping

from starlette.exceptions import HTTPException

from affineur.api.rights import RIGHTS, Need, Right
from affineur.serving.settings import Settings

RIGHTS_BY_OPTION: dict[str, tuple[Right, ...]] = {
    "--api-key": RIGHTS,
    "--classify-key": ("classify",),
    "--annotate-key": ("annotate",),
    "--admin-key": ("admin",),
}
LOOPBACK_HOST = re.compile(rb"(127(\.\d{1,3}){3}|\[::1\]|([\w-]+\.)*localhost)(:\d+)?", re.IGNORECASE)
CHALLENGE = {"WWW-Authenticate": "Bearer"}  # never Basic: a browser would keep it, and send it for any site


class Access:
    """Decides from a request's headers what its caller may do. Headers are ASGI's: bytes, with lower-case names."""

    def __init__(self, settings: Settings) -> None:
        self._any_host = settings.allow_anonymous
        self._rights_by_digest: dict[bytes, set[Right]] = {}
        for option, keys in settings.keys.items():
            for key in keys:
                self._rights_by_digest.setdefault(_digest(key.encode()), set()).update(RIGHTS_BY_OPTION[option])

    def check(self, needed: Need, headers: Mapping[bytes, bytes]) -> None:
        """Raise a 401 or a 403, unless this request may go on."""
        if needed == "nothing":
            return
        rights = self.rights(headers)
        if needed not in rights and needed != "any key":
            raise HTTPException(403, f"This key lacks the {needed} right. Use a key of --{needed}-key or --api-key.")

    def rights(self, headers: Mapping[bytes, bytes]) -> Collection[Right]:
        """Return the caller's rights. Raise a 401 or a 403 if it has none."""
        if not self._rights_by_digest:
            self._check_site(headers)
            return RIGHTS
        offered = _digest(_offered_key(headers.get(b"authorization", b"")))
        rights = None
        for digest, granted in self._rights_by_digest.items():  # every key is compared, whichever matches
            if hmac.compare_digest(digest, offered):
                rights = granted
        if rights is None:
            raise HTTPException(401, "Send a valid API key in the header Authorization: Bearer KEY.", CHALLENGE)
        return rights

    def _check_site(self, headers: Mapping[bytes, bytes]) -> None:
        """With no key, only this stands between the queue and a page open in the operator's browser."""
        host = headers.get(b"host", b"")
        if not (self._any_host or LOOPBACK_HOST.fullmatch(host)):  # another site's name can be pointed at loopback
            raise HTTPException(
                403,
                "Without a key, the server answers only as localhost or 127.0.0.1. "
                "To use another name, or a proxy, start it with --api-key or --allow-anonymous.",
            )
        if _from_another_site(headers, host):
            raise HTTPException(403, "Another site's page may not call this server.")


def _from_another_site(headers: Mapping[bytes, bytes], host: bytes) -> bool:
    """Browsers say so in Sec-Fetch-Site, and older ones in Origin. Other clients send neither."""
    if b"sec-fetch-site" in headers:
        return headers[b"sec-fetch-site"] not in (b"same-origin", b"none")
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] != host


def _offered_key(authorization: bytes) -> bytes:
    """Read a Bearer token, or the password of Basic, which is all that Label Studio can send."""
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip() if scheme.lower() == b"bearer" else b""


def _digest(key: bytes) -> bytes:
    """Give every key the same length, which a comparison's time would otherwise reveal."""
    return hashlib.blake2s(key).digest()
