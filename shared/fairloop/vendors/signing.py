"""Secrets and signatures, as the Standard Webhooks specification has them."""

import base64
import secrets
from datetime import UTC, datetime

from standardwebhooks import Webhook

from fairloop.errors import InputError

_SECRET_BYTES = range(24, 65)  # what the specification allows


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def check_secret(secret: str) -> str:
    try:
        size = len(base64.b64decode(secret.removeprefix("whsec_"), validate=True))
    except ValueError:
        size = 0
    if size not in _SECRET_BYTES:
        raise InputError("A signing secret is `whsec_` and 24 to 64 bytes in base64. Leave it out to get a new one.")
    return secret


def signed_headers(secret: str, message_id: str, body: str) -> dict[str, str]:
    """The headers for one attempt at delivering a message."""
    now = datetime.now(UTC)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, now, body),
    }
