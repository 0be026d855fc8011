"""Secrets and signatures, as the Standard Webhooks specification has them."""

import base64
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from standardwebhooks import Webhook, WebhookVerificationError

from fairloop.errors import InputError

_SECRET_BYTES = range(24, 65)  # what the specification allows


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def check_secret(secret: str) -> str:
    encoded = secret.removeprefix("whsec_")
    try:
        size = len(base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True))
    except ValueError:
        size = 0
    if size not in _SECRET_BYTES:
        raise InputError("A signing secret is `whsec_` and 24 to 64 bytes in base64. Leave it out to get a new one.")
    return secret


def signed_headers(signing_secrets: Sequence[str], message_id: str, body: str) -> dict[str, str]:
    """The headers for one attempt at delivering a message."""
    now = datetime.now(UTC)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(Webhook(secret).sign(message_id, now, body) for secret in signing_secrets),
    }


def verify(signing_secrets: Sequence[str], body: bytes, headers: Mapping[str, str]) -> None:
    """Raise `WebhookVerificationError` unless the message is recent, and signed with one of the secrets."""
    for secret in signing_secrets[1:]:
        with suppress(WebhookVerificationError):
            Webhook(secret).verify(body, dict(headers), json_parse=False)
            return
    Webhook(signing_secrets[0]).verify(body, dict(headers), json_parse=False)
