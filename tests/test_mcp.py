"""MCP, through the official client."""

import json
import re
import sys
from contextlib import asynccontextmanager, contextmanager

import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from tests.harness import eventually

# `string_to_uuid("user")` in Memobase's SDK.
MEMOBASE_MCP_USER = "7e90d29c-fbfe-5fe1-92b5-5c90bf384026"


class Tools:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def attempt(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        return result.is_error, result.content[0].text

    def __call__(self, tool, **arguments):
        failed, text = self.attempt(tool, **arguments)
        assert not failed, text
        return json.loads(text) if text.startswith(("{", "[")) else text


@contextmanager
def connected(transport, **options):
    """The client's event loop gets a thread of its own, which leaves this one to Playwright and the ORM."""
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(transport, **options)) as client:
        yield Tools(portal, client)


@asynccontextmanager
async def over_http(user, query=""):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {user.key}"}) as http,
        streamable_http_client(f"{user.server.url}/mcp{query}", http_client=http) as streams,
    ):
        yield streams


@pytest.fixture
def ide(ada):
    with connected(over_http(ada.as_client("ide"))) as tools:
        yield tools


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_memobases_three_tools_keep_their_names_and_arguments(ada, mode):
    ada.remember("Lisbon", topic="contact_info", sub_topic="city")
    with connected(over_http(ada.as_client("ide")), mode=mode) as ide:
        assert "I keep bees." in ide("save_memory", text="I keep bees.")
        assert "I keep bees." in ide("search_memories", query="bees", max_length=200)
        assert ide("get_user_profiles") == "- contact_info: city - Lisbon"
    eventually(lambda: ada.status()["buffer"]["done"] == 1)


def test_a_memory_is_saved_found_corrected_and_forgotten(ide):
    saved = ide("remember", content="Deploys are on Monday.", type="decision")
    assert ide("search", query="deploys")[0]["id"] == saved["id"]

    ide(
        "edit_memory", id=saved["id"], version=ide("get_memory", id=saved["id"])["version"], content="Deploy on Friday."
    )
    failed, cause = ide.attempt("edit_memory", id=saved["id"], version=1, content="Deploy never.")
    assert failed
    assert "Deploy on Friday." in cause
    assert "Deploy on Friday." in ide("get_context", query="when do we deploy?")

    ide("forget", id=saved["id"])
    assert ide("search", query="deploy") == []


def test_a_message_is_forgotten_by_its_id(ada, ide):
    ide("forget", id=ada.say("I keep bees.")["message_ids"][0])

    assert ada.all("messages") == []


def test_agents_share_a_blackboard(ide):
    ide("blackboard_set", key="task/1", content="mine", version=0)

    assert ide.attempt("blackboard_set", key="task/1", content="no, mine", version=0)[0]
    assert ide("blackboard_get", key="task/1")["content"] == "mine"
    assert [entry["key"] for entry in ide("blackboard_list", prefix="task/")["entries"]] == ["task/1"]
    ide("blackboard_delete", key="task/1")
    assert ide.attempt("blackboard_get", key="task/1") == (True, "There is no such key.")


def test_the_tokens_walls_hold_and_errors_name_their_cause(ada, ide):
    hidden = ada.remember("The merger is in May.", namespace="work")

    assert ide("search_memories", query="merger") == ""
    assert ide.attempt("forget", id=hidden["id"])[0]
    assert "may not write" in ide.attempt("save_memory", text="x", namespace="work")[1]
    assert "limit" in ide.attempt("search", query="x", limit=0)[1]
    assert ada.contents() == ["The merger is in May."]


def test_no_request_passes_without_a_token_for_that_user(server, ada):
    token = {"Authorization": f"Bearer {ada.as_client('ide').key}"}

    assert httpx2.post(f"{server.url}/mcp", json={}).status_code == 401
    assert httpx2.post(f"{server.url}/mcp?user=other", json={}, headers=token).status_code == 403


def test_a_project_key_names_a_user_or_gets_memobases_fixed_one(server):
    key = server.new_project()
    for query, user_id in (("?user=ada", "ada"), ("", MEMOBASE_MCP_USER)):
        user = server.user(user_id, key)
        with connected(over_http(user, query)) as tools:
            tools("remember", content=f"For {user_id}.")
        assert user.contents() == [f"For {user_id}."]


@pytest.mark.parametrize("via_server", [True, False])
def test_the_printed_configuration_works_over_stdio(server, ada, via_server):
    printed = server.command("token", ada.id, "--client", "desktop", "--url", server.url).stdout
    program = json.loads(re.findall(r"^\{.*?^\}", printed, re.M | re.S)[1])["mcpServers"]["memobase"]
    if not via_server:
        del program["env"]["MEMOBASE_BASE_URL"]
    program["env"] = server.environment | program["env"]

    with connected(stdio_client(StdioServerParameters(**program, cwd=server.folder), errlog=sys.__stderr__)) as tools:
        tools("remember", content="Prefers tabs.")
    assert [(memory["content"], memory["client"]) for memory in ada.all("memories")] == [("Prefers tabs.", "desktop")]
