"""The rights that a caller holds: those of its key, or all of them on a server without keys."""

import base64
import hashlib
import hmac
import ipaddress
import re
from collections.abc import Collection, Mapping, Sequence

from starlette.exceptions import HTTPException

from affineur.api.rights import RIGHTS, Need, Right
from affineur.errors import InputError
from affineur.serving.settings import Keys

STRONG_KEY = 16  # characters
LOOPBACK_HOST = re.compile(rb"(127(\.\d{1,3}){3}|\[::1\]|([\w-]+\.)*localhost)(:\d+)?", re.IGNORECASE)
CHALLENGE = {"WWW-Authenticate": "Bearer"}  # never Basic: a browser would keep it, and send it for any site


class Access:
    def __init__(self, keys: Keys, host: str, allow_anonymous: bool = False) -> None:
        self._rights: dict[bytes, set[Right]] = {}
        self._any_host = allow_anonymous
        self._grant("--api-key", keys.every_right, *RIGHTS)
        self._grant("--classify-key", keys.classify, "classify")
        self._grant("--annotate-key", keys.annotate, "annotate")
        self._grant("--admin-key", keys.admin, "admin")
        if not (self._rights or allow_anonymous or _is_loopback(host)):
            raise InputError(
                f"With --host {host!r}, anyone on the network could read and change the queue. Give --api-key KEY (or "
                "AFFINEUR_API_KEY), or --allow-anonymous if something else controls access."
            )

    def check(self, needed: Need, headers: Mapping[bytes, bytes]) -> None:
        """Raise a 401 or a 403, unless this request may go on."""
        if needed == "nothing":
            return
        rights = self.rights(headers)
        if needed not in rights and needed != "any key":
            raise HTTPException(403, f"This key lacks the {needed} right. Use an --api-key or a --{needed}-key.")

    def rights(self, headers: Mapping[bytes, bytes]) -> Collection[Right]:
        """Return the caller's rights. Raise a 401 or a 403 if it has none."""
        if not self._rights:
            self._check_site(headers)
            return RIGHTS
        offered, rights = _digest(_offered_key(headers.get(b"authorization", b""))), None
        for digest, granted in self._rights.items():  # every key is compared, whichever matches
            if hmac.compare_digest(digest, offered):
                rights = granted
        if rights is None:
            raise HTTPException(401, "Send a valid API key in the header Authorization: Bearer KEY.", CHALLENGE)
        return rights

    def _check_site(self, headers: Mapping[bytes, bytes]) -> None:
        """With no key, only this stands between the queue and a page open in the operator's browser."""
        host, origin, site = headers.get(b"host", b""), headers.get(b"origin"), headers.get(b"sec-fetch-site")
        if not (self._any_host or LOOPBACK_HOST.fullmatch(host)):  # another site's name can be pointed at loopback
            raise HTTPException(
                403,
                "Without a key, the server answers only as localhost or 127.0.0.1. "
                "To use another name, or a proxy, start it with --api-key or --allow-anonymous.",
            )
        own_origin = origin is None or origin.partition(b"://")[2] == host
        if not (own_origin if site is None else site in (b"same-origin", b"none")):
            raise HTTPException(403, "Another site's page may not call this server.")

    def _grant(self, option: str, keys: Sequence[str], *rights: Right) -> None:
        for key in keys:
            if not re.fullmatch(r"[!-~]+", key):
                raise InputError(f"{option} must be printable ASCII with no space. Make one with: openssl rand -hex 24")
            # Spaces separate keys in the environment: each word of a passphrase would open the door.
            if len(keys) > 1 and len(key) < STRONG_KEY:
                raise InputError(f"{option} has several keys, so each needs at least {STRONG_KEY} characters.")
            self._rights.setdefault(_digest(key.encode()), set()).update(rights)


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


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
