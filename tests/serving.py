"""`Server`, in the terms that the `startup` and `hosts` benchmarks use."""

import httpx

from tests.harness import Server


class Serve(Server):
    output = Server.log

    def __init__(self, folder, *arguments, **settings):
        options = dict(zip(arguments[::2], arguments[1::2], strict=True))
        address = {name: options[f"--{name}"] for name in ("host", "port") if f"--{name}" in options}
        super().__init__(folder, *arguments, **address, **settings)
        self.launch()

    def __enter__(self):
        return self.wait_until_ready()

    def client(self, key):
        return httpx.Client(base_url=self.url, headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False)

    def processes(self, words=""):
        return [process for process in super().processes(words) if process.pid != self.process.pid]


def say(client, text, user="ada"):
    return client.post(f"/api/v2/users/{user}/messages", json={"messages": [{"role": "user", "content": text}]})


def search(client, query, user="ada"):
    results = client.post(f"/api/v2/users/{user}/search", json={"query": query}).raise_for_status().json()["results"]
    return [(result["id"], result["content"]) for result in results]


def is_embedded(client, user="ada"):
    answer = client.get(f"/api/v2/users/{user}/status")
    return answer.is_success and answer.json()["unembedded"] == 0
