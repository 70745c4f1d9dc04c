"""The console's routes for starting and ending a session."""

from fastapi import APIRouter, Request, Response

from woodlot_server.access.guard import bearer_key
from woodlot_server.access.keyring import LOCAL, Caller
from woodlot_server.access.service import digest
from woodlot_server.access.session import COOKIE, DOCS_COOKIE, session, split_key
from woodlot_server.core.errors import ApiError
from woodlot_server.core.scopes import needs

router = APIRouter(include_in_schema=False)


@router.get("/session")
@needs("nothing")
async def get_session(request: Request, response: Response) -> dict[str, str | bool | None]:
    """Open to all, so that the page can learn that it must ask for a key."""
    key_digest = session(request.scope, dict(request.headers.raw))
    caller: Caller | None = await request.state.keyring.identify(key_digest)
    response.headers["Cache-Control"] = "no-store"
    return {
        "uses_keys": caller is not LOCAL,
        "name": caller and caller.name,
        "scope": caller and caller.scope,
    }


@router.post("/session")
@needs("train")
async def sign_in(request: Request, response: Response) -> dict[str, str]:
    """The guard has checked the key. It comes in a header, so another site cannot sign a browser in."""
    key = bearer_key(dict(request.headers.raw))
    if not key:
        raise ApiError(422, "key_needed", "Sign in with the header `Authorization: Bearer KEY`.")
    cookie, token = split_key(key)
    # Behind a TLS proxy, only the browser knows that the page came by HTTPS.
    is_https = request.headers.get("origin", request.url.scheme).startswith("https")
    for name, value in ((COOKIE, cookie), (DOCS_COOKIE, digest(key))):
        response.set_cookie(name, value, secure=is_https, httponly=True, samesite="strict")
    response.headers["Cache-Control"] = "no-store"
    return {"csrf_token": token}


@router.delete("/session", status_code=204)
@needs("train")
async def sign_out(response: Response) -> None:
    for name in (COOKIE, DOCS_COOKIE):
        response.delete_cookie(name, httponly=True, samesite="strict")
