"""The key that Woodlot makes for itself when it listens beyond loopback and was given none."""

import logging
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

log = logging.getLogger(__name__)

KEY_FILE = "api-key"


def stored_key(data_dir: Path) -> str:
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = data_dir / KEY_FILE
    # Linked into place once whole, so two servers that start at once agree. Its mode is 0600 from birth.
    with NamedTemporaryFile("w", dir=data_dir) as draft, suppress(FileExistsError):
        print(secrets.token_urlsafe(32), file=draft, flush=True)
        path.hardlink_to(draft.name)
    key = path.read_text().strip()
    if not key:
        raise SystemExit(f"{path} holds no key. Delete it, and Woodlot makes a new one.")
    log.info("Calls need an API key. One is in %s", path)
    return key
