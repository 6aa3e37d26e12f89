"""Calling /api/v1 over plain HTTP."""

import json

import httpx2

from tests.harness import KEY
from tests.model_server import op, reply

NOBODY = "0b1f6c1e-6f0e-4c57-9d3a-5a3a4f1f7e11"


class V1(httpx2.Client):
    """One key's view of /api/v1, with a new user. `{u}` in a path is that user."""

    def __init__(self, server, key=KEY):
        headers = {"Authorization": f"Bearer {key}"}
        super().__init__(base_url=f"{server.url}/api/v1", headers=headers, timeout=90, verify=False)
        self.id = self.post("users", json={}).json()["data"]["id"]
        self.server, self.key = server, key

    @property
    def v2(self):
        return self.server.user(self.id, self.key)

    def answer(self, method, path, body=None, **params):
        response = self.request(method, path.replace("{u}", self.id), json=body, params=params or None)
        assert response.status_code == 200, response.text
        assert response.json().keys() == {"data", "errno", "errmsg"}
        return response.json()

    def data(self, method, path, body=None, **params):
        answer = self.answer(method, path, body, **params)
        assert (answer["errno"], answer["errmsg"]) == (0, "")
        return answer["data"]

    def errno(self, method, path, body=None, **params):
        answer = self.answer(method, path, body, **params)
        assert answer["errno"] == 0 or (answer["data"] is None and answer["errmsg"])
        return answer["errno"]

    def insert(self, blob_type, data, **params):
        return self.data("POST", "blobs/insert/{u}", {"blob_type": blob_type, "blob_data": data}, **params)

    def say(self, *messages, **params):
        return self.insert("chat", {"messages": chat(*messages)}, **params)

    def flush(self, blob_type="chat"):
        return self.data("POST", f"users/buffer/{{u}}/{blob_type}", wait_process=True)

    def tell(self, *messages):
        """Say and flush. Returns the one result."""
        self.say(*messages)
        [result] = self.flush()
        return result

    def add_row(self, topic, sub_topic, content, **attributes):
        attributes |= {"topic": topic, "sub_topic": sub_topic}
        return self.data("POST", "users/profile/{u}", {"content": content, "attributes": attributes})["id"]

    def rows(self, **params):
        return self.data("GET", "users/profile/{u}", **params)["profiles"]

    def contents(self, **params):
        return [row["content"] for row in self.rows(**params)]

    def events(self, **params):
        return self.data("GET", "users/event/{u}", **params)["events"]

    def gists(self, query, **params):
        found = self.data("GET", "users/event_gist/search/{u}", query=query, **params)["gists"]
        return [gist["gist_data"]["content"] for gist in found]

    def context(self, *chats, **params):
        params |= {"chats_str": json.dumps(chat(*chats))} if chats else {}
        return self.data("GET", "users/context/{u}", **params)["context"]

    def past(self, *chats, **params):
        """The lines of the context's event section."""
        return self.context(*chats, customize_context_prompt="{event_section}", **params).splitlines()

    def configure(self, text):
        self.data("POST", "project/profile_config", {"profile_config": text})


def chat(*messages):
    return [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]


def fills(slot, text, **fields):
    """A model that puts this text in this slot."""
    return lambda call: reply(op("add", 1, text, slot=slot), **fields)
