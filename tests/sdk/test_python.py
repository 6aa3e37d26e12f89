"""What is particular to the Python SDK: async use, threads and the end of the process."""

import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from memobase_client import AsyncMemobase, Memobase

from tests.harness import eventually, run


def test_a_loop_that_was_blocked_hears_what_arrived_before_it_uses_the_cache(ada):
    async def recall_around_a_pause():
        async with AsyncMemobase(ada.server.url, ada.key, ada.id) as client:
            assert await client.recall("bees") == await client.recall("bees")
            ada.remember("Ada keeps bees.")
            time.sleep(0.5)
            return await client.recall("bees")

    assert "Ada keeps bees." in asyncio.run(recall_around_a_pause())["context"]


def test_threads_share_a_client_and_each_reads_its_own_writes(ada):
    def write_and_read(number):
        memory = client.remember(f"Hive {number}.")
        return memory["id"] in [found["id"] for found in client.search("hive", limit=100)["results"]]

    with Memobase(ada.server.url, ada.key, ada.id) as client, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(write_and_read, range(24)))


def test_a_caller_cannot_change_what_the_cache_holds(ada):
    ada.remember("Ada keeps bees.")
    ada.wait_until_embedded()
    with Memobase(ada.server.url, ada.key, ada.id) as client:
        for _ in range(3):
            assert client.search("bees")["results"].pop()["content"] == "Ada keeps bees."


def test_closing_ends_a_subscription_that_another_thread_waits_on(ada):
    with ThreadPoolExecutor() as pool, Memobase(ada.server.url, ada.key, ada.id) as client:
        heard = []
        listening = pool.submit(heard.extend, client.subscribe())
        ada.remember("One.")
        eventually(lambda: heard)

    assert (listening.result(), len(heard)) == (None, 1)


def test_a_script_that_forgets_to_close_still_sends_its_edit(ada, folder):
    script = "import sys, memobase_client as m; c = m.Memobase(*sys.argv[1:]); c.edit(c.remember('A'), content='B')"
    run(sys.executable, "-c", script, ada.server.url, ada.key, ada.id, cwd=folder)

    assert ada.contents() == ["B"]


def test_a_url_without_a_scheme_is_refused_at_once():
    with pytest.raises(ValueError, match="http://"):
        Memobase("localhost:8019", "token", "ada")
