"""What format 1 stored of a connection reads as it did."""

import msgspec

from fairloop.vendors.connections import (
    ConnectionSettings,
    ConnectionState,
    LabelStudioSettings,
    PendingImport,
    WebhookSettings,
)

COMMON = {"labeler": "acme", "url": "https://a.example/hidden", "callback_url": "https://b.example/c"}
COMMON |= {"size": None, "lease_seconds": 60.0, "secret": "whsec_hidden"}


def test_settings_keep_their_stored_names_and_show_no_secret():
    webhook = COMMON | {"kind": "webhook", "batches": True, "started": "0f"}
    studio = COMMON | {"kind": "label-studio", "token": "hidden", "poll_seconds": 3, "choices": [0, "yes"]}
    for stored, kind in ((webhook, WebhookSettings), (studio | {"project": 4, "identity": "ab"}, LabelStudioSettings)):
        settings = msgspec.convert(stored | {"format": 1}, ConnectionSettings)
        assert type(settings) is kind
        assert msgspec.to_builtins(settings) == stored
        assert "hidden" not in repr(settings)


def test_the_state_keeps_its_stored_names():
    stored = {"rested_at": 12, "hurried": "0f", "importing": {"at": 5.5, "ids": ["7"]}, "tasks": {"open": 1}}
    assert msgspec.convert(stored, ConnectionState) == ConnectionState(
        finished_position=12, poll_request="0f", importing=PendingImport(5.5, ["7"]), tasks={"open": 1}
    )
