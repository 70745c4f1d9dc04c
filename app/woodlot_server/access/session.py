"""A browser's sign-in: the API key, split into two halves that are each useless alone.

One half is random. The page keeps it and sends it in a header, which no other site can make a browser do, so
it is the CSRF token. The other half is the key XOR that one, in a cookie that no script can read. The server
stores nothing, so every process accepts the pair, and revoking the key ends its sessions.
"""

import secrets
from contextlib import suppress

from starlette.requests import cookie_parser
from starlette.types import Scope

from woodlot_server.access.service import digest

COOKIE = "woodlot_session"
DOCS_COOKIE = "woodlot_docs"  # Holds the key's digest.
TOKEN_HEADER = b"x-csrf-token"


def split_key(key: bytes) -> tuple[str, str]:
    """The cookie and the token."""
    token = secrets.token_bytes(len(key))
    return _xor(key, token).hex(), token.hex()


def cookies(headers: dict[bytes, bytes]) -> dict[str, str]:
    return cookie_parser(headers.get(b"cookie", b"").decode("latin-1"))


def session(scope: Scope, headers: dict[bytes, bytes]) -> str | None:
    if token := headers.get(TOKEN_HEADER):
        cookie = cookies(headers).get(COOKIE, "")
        with suppress(ValueError):
            return digest(_xor(bytes.fromhex(cookie), bytes.fromhex(token.decode())))
    return None


def _xor(left: bytes, right: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(left, right, strict=True))
