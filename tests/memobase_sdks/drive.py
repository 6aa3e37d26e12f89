"""Drives PyPI's `memobase`. It runs in that package's own environment: drive.py MODE SERVER_URL KEY MODEL_URL."""

import asyncio
import inspect
import sys
import time
import uuid

import httpx
from memobase.core.async_entry import AsyncMemoBaseClient, AsyncUser
from memobase.core.blob import BlobType, ChatBlob, CodeBlob, DocBlob, ImageBlob, SummaryBlob, TranscriptBlob
from memobase.core.entry import MemoBaseClient, User
from memobase.error import ServerError
from memobase.utils import string_to_uuid

MODE, URL, KEY, MODEL_URL = sys.argv[1:]
DOG = "My dog is called Biscuit."
TAGS = [{"tag": "mood", "value": "glad"}]
called = set()


class Awaited:
    """Lets one scenario drive the sync and the async classes, and notes each method that it calls."""

    def __init__(self, target):
        self.target = target

    def __getattr__(self, name):
        async def call(*args, **kwargs):
            called.add((type(self.target), name))
            result = getattr(self.target, name)(*args, **kwargs)
            result = await result if inspect.isawaitable(result) else result
            return Awaited(result) if isinstance(result, User | AsyncUser) else result

        return call


def same(found, expected):
    assert found == expected, f"{found!r} is not {expected!r}"


async def refused(call, kind=ServerError):
    try:
        await call
    except kind as error:
        return str(error)
    raise AssertionError("The call succeeded.")


def said(text):
    return [{"role": "user", "content": text}]


async def users(client):
    same(await client.ping(), True)
    same(await client.update_config("event_tags: [mood]"), True)
    same(await client.get_config(), "event_tags: [mood]")
    assert "line 1" in await refused(client.update_config("event_tags: ["))

    user_id = await client.add_user({"plan": "free"})
    same((await client.get_user(user_id)).target.fields["data"], {"plan": "free"})
    same(await client.update_user(user_id, {"plan": "pro"}), user_id)
    same((await client.get_or_create_user(user_id)).target.fields["data"], {"data": {"plan": "pro"}})
    same(await client.delete_user(user_id), True)
    await refused(client.get_user(user_id))
    await refused(client.get_user("ada"), httpx.HTTPStatusError)
    return await client.get_or_create_user(string_to_uuid("ada"))


async def blobs(user):
    chat = ChatBlob(messages=[{"role": "user", "content": DOG, "alias": "Ada", "created_at": "noon"}], fields={"a": 1})
    for blob in (chat, DocBlob(content="The rent is due."), SummaryBlob(summary="Ada keeps bees.")):
        blob_id = await user.insert(blob)
        same((await user.get(blob_id)).model_dump(exclude={"created_at"}), blob.model_dump(exclude={"created_at"}))
        same(await user.get_all(blob.type), [blob_id])
        same(len(await user.buffer(blob.type)), 1)
    stamps = [{"content": "Ahoy.", "start_timestamp_in_seconds": 0}]
    for blob in (CodeBlob(content="x = 1"), TranscriptBlob(transcripts=stamps)):
        same(await user.delete(await user.insert(blob, sync=True)), True)
        same(await user.get_all(blob.type), [])
    assert "image" in await refused(user.insert(ImageBlob(url="cat.png")))
    same(await user.flush(sync=True), True)
    same((await user.buffer(BlobType.chat), len(await user.buffer(BlobType.chat, "done"))), ([], 1))


async def profiles(user):
    [dog] = await user.profile()
    same(dog.describe, f"pets: dog - {DOG}")
    row_id = await user.add_profile("pilot", "R&D", "title")
    same(await user.update_profile(row_id, "captain", "R&D", "rank"), True)
    same((await user.profile(need_json=True))["R&D"]["rank"]["id"], uuid.UUID(row_id))
    for filters, topics in [
        ({"prefer_topics": ["pets", "R&D"]}, ["pets", "R&D"]),
        ({"only_topics": ["R&D", "cars"]}, ["R&D"]),
        ({"topic_limits": {"R&D": 0}, "max_subtopic_size": 1}, ["pets"]),
        ({"max_token_size": 1}, ["R&D"]),
        ({"chats": said("Q&A about my pet")}, ["pets"]),
    ]:
        same([row.topic for row in await user.profile(**filters)], topics)
    same(await user.delete_profile(row_id), True)
    same([row.id for row in await user.profile()], [dog.id])


async def events(user):
    [event] = await user.event(topk=5, max_token_size=500, need_summary=True)
    delta = [{"content": DOG, "attributes": {"topic": "pets", "sub_topic": "dog"}}]
    same(event.event_data.model_dump(), {"profile_delta": delta, "event_tip": f"- {DOG}", "event_tags": TAGS})
    same([found.id for found in await user.search_event("what is my dog called?")], [event.id])
    [gist] = await user.search_event_gist("puppy")
    same((gist.gist_data.content, gist.similarity > 0.2), (f"- {DOG}", True))
    if MODE == "sync":
        same([found.id for found in await user.search_event_by_tags(["mood"], {"mood": "glad"})], [event.id])
        same(await user.search_event_by_tags(tag_values={"mood": "sad"}), [])

    await user.flush(BlobType.summary, sync=True)
    newest = (await user.event())[0].id
    same(await user.update_event(newest, {"event_tip": "- Ada teaches C++.\n- Ada hosts a Q&A on wine."}), True)
    return newest


async def context(user):
    assert f"## User Current Profile:\n- pets::dog: {DOG}\n" in await user.context()
    options = {"customize_context_prompt": "{{{event_section}}}", "event_similarity_threshold": 0.45}
    same(await user.context(chats=said("Ada's Q&A on wine"), **options), "{- Ada hosts a Q&A on wine.}")
    same(await user.context(chats=said("Ada's C++ class"), **options), "{- Ada teaches C++.}")
    # The SDK's HTTP client drops all that follows the #.
    assert "- Ada teaches C++." in await user.context(chats=said("Does she teach C# too?"))
    narrowed = await user.context(
        max_token_size=500,
        only_topics=["cars"],
        profile_event_ratio=0.1,
        require_event_summary=True,
        time_range_in_days=1,
        full_profile_and_only_search_event=False,
        fill_window_with_events=True,
    )
    same((DOG in narrowed, "wine" in narrowed), (False, True))


async def scenario(client_class, user_class):
    client = Awaited(client_class(project_url=URL, api_key=KEY))
    user = await users(client)
    await blobs(user)
    await profiles(user)
    event_id = await events(user)
    await context(user)
    same(await user.delete_event(event_id), True)
    assert "wine" not in await user.context()

    [row] = await client.get_all_users(order_by="event_count")
    same((row["id"], row["profile_count"], row["event_count"]), (string_to_uuid("ada"), 1, 1))
    today, _ = await client.get_daily_usage(2)
    same((today["total_insert"], today["total_success_insert"]), (6, 5))
    assert (await client.get_usage())["project_token_cost_month"] >= today["total_input_token"] > 0
    if MODE == "async":
        await client.close()
        async with client_class(project_url=URL, api_key="wrong") as stranger:
            same(await stranger.ping(), True)
            await refused(stranger.get_config(), httpx.HTTPStatusError)

    for kind in (client_class, user_class):
        public = {name for name, _ in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")}
        same(public - {name for owner, name in called if owner is kind}, set())


def until(probe):
    deadline = time.monotonic() + 30
    while not probe():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def patched_openai():
    from memobase.patch.openai import openai_memory
    from openai import OpenAI

    memory = MemoBaseClient(project_url=URL, api_key=KEY)
    client = openai_memory(OpenAI(base_url=MODEL_URL, api_key="none"), memory)
    user = memory.get_user(string_to_uuid("ada"), no_get=True)

    first = client.chat.completions.create(model="chat", messages=said(DOG), user_id="ada")
    same(first.choices[0].message.content, "Nothing known.")
    until(lambda: user.buffer(BlobType.chat))
    same(client.flush("ada"), True)
    until(lambda: client.get_profile("ada"))
    same([row.content for row in client.get_profile("ada")], [DOG])
    assert f"- pets::dog: {DOG}" in client.get_memory_prompt("ada")

    chunks = client.chat.completions.create(model="chat", messages=said("My pet?"), user_id="ada", stream=True)
    same("".join(chunk.choices[0].delta.content for chunk in chunks), "It is Biscuit.")
    until(lambda: len(user.get_all(BlobType.chat)) == 2)
    same([m.content for m in user.get(user.get_all(BlobType.chat)[1]).messages], ["My pet?", "It is Biscuit."])


if MODE == "openai":
    patched_openai()
else:
    asyncio.run(scenario(MemoBaseClient, User) if MODE == "sync" else scenario(AsyncMemoBaseClient, AsyncUser))
