"""One signed POST, as the Standard Webhooks specification describes it."""

import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import httpx2
import standardwebhooks
from django.utils.timezone import now

from memobase.conf import config

_MAX_ANSWER_BYTES = 65_536


@dataclass(frozen=True)
class Answer:
    # For the log. Never the receiver's own words, which may echo what it was sent.
    summary: str
    status: int = 0
    retry_after: int = 0


@cache
def _trusted_certificates() -> ssl.SSLContext:
    return ssl.create_default_context()


def new_client() -> httpx2.Client:
    # Neither a redirect nor a proxy variable may send text anywhere but to the URL that staff set.
    return httpx2.Client(
        follow_redirects=False, trust_env=False, verify=_trusted_certificates(), timeout=config.webhook_timeout
    )


def post(client: httpx2.Client, *, url: str, secret: str, message_id: str, body: bytes) -> Answer:
    sent_at = now()
    headers = {
        "content-type": "application/json",
        "user-agent": "Memobase",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(secret).sign(message_id, sent_at, body),
    }
    try:
        with client.stream("POST", url, content=body, headers=headers) as response:
            _discard_body(response)
    except httpx2.TimeoutException:
        return Answer(f"No answer in {config.webhook_timeout:g} s")
    except httpx2.ConnectError as error:
        return Answer(f"Could not connect: {error}")
    except httpx2.HTTPError as error:
        return Answer(f"The exchange broke off ({type(error).__name__})")
    note = " (redirects are not followed)" if response.is_redirect else ""
    wait = response.headers.get("retry-after", "")[:9]
    return Answer(f"HTTP {response.status_code}{note}", response.status_code, int(wait) if wait.isdecimal() else 0)


def _discard_body(response: httpx2.Response) -> None:
    """A connection can be used again only after its answer has been read. A long or slow one is not worth that."""
    deadline = time.monotonic() + config.webhook_timeout
    with suppress(httpx2.HTTPError):
        for _ in response.iter_raw():
            if response.num_bytes_downloaded > _MAX_ANSWER_BYTES or time.monotonic() > deadline:
                return
