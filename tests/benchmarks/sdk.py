"""What each SDK adds to a REST call, and how long a cached recall takes."""

import argparse
import asyncio
import http.client
import json
import shutil
import statistics
import time

from memobase_client import AsyncMemobase, Memobase
from playwright.sync_api import sync_playwright

from tests.harness import Server, scratch_folder
from tests.sdk.drivers import JS_MODULES, Node, install_js_sdk, load_sdk
from tests.sdk.relay import Relay

QUERY = "What did I note about the garden?"
# A browser's clock is coarse, so cached recalls are timed in runs of this many.
RUN = 100

IN_JS = """(async ({options, query, calls, run}) => {
    const client = new sdk.Memobase(options), times = {rest: [], uncached: [], cached: []};
    const timed = async (name, action, repeats = 1) => {
        const started = performance.now();
        for (let n = 0; n < repeats; n++) await action();
        times[name].push((performance.now() - started) / repeats);
    };
    const rest = async (query) => {
        const headers = {Authorization: `Bearer ${options.token}`}, body = JSON.stringify({query});
        return (await fetch(`${options.url}/api/v2/users/ada/context`, {method: "POST", headers, body})).json();
    };
    for (let n = 0; n < calls; n++) {
        await timed("rest", () => rest(`${query} ${2 * n}`));
        await timed("uncached", () => client.recall(`${query} ${2 * n + 1}`));
    }
    await client.recall(query);
    for (let n = 0; n < 20; n++) await timed("cached", () => client.recall(query), run);
    await client.close();
    return times;
})"""


async def in_python(recall, ada, calls):
    """REST is the standard library's client on a kept connection. Each query is new, and the two ways take turns."""
    connection = http.client.HTTPConnection("127.0.0.1", ada.server.port)
    times = {"rest": [], "uncached": [], "cached": []}

    def rest(query):
        headers = {"Authorization": f"Bearer {ada.key}"}
        connection.request("POST", "/api/v2/users/ada/context", json.dumps({"query": query}).encode(), headers)
        return json.load(connection.getresponse())

    async def timed(name, action, query, repeats=1):
        started = time.perf_counter()
        for _ in range(repeats):
            if not isinstance(answer := action(query), dict):
                await answer
        times[name].append((time.perf_counter() - started) * 1000 / repeats)

    for number in range(calls):
        await timed("rest", rest, f"{QUERY} {2 * number}")
        await timed("uncached", recall, f"{QUERY} {2 * number + 1}")
    for _ in range(20):
        await timed("cached", recall, QUERY, RUN)
    return times


async def in_async_python(ada, calls):
    async with AsyncMemobase(ada.server.url, ada.key, ada.id) as client:
        return await in_python(client.recall, ada, calls)


def in_js(evaluate, url, ada, calls, label):
    options = {"url": url, "token": ada.key, "user": ada.id}
    return evaluate(f"{IN_JS}({json.dumps({'options': options, 'query': QUERY + label, 'calls': calls, 'run': RUN})})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=300)
    calls, rows = parser.parse_args().calls, {}
    with scratch_folder() as folder, scratch_folder() as project, Server(folder) as server:
        install_js_sdk(project)
        ada = server.user("ada").as_client("app")
        ada.say(*(f"Note {number}: the garden's bed {number % 17} needs water and weeding." for number in range(200)))
        ada.wait_until_embedded()
        with Memobase(server.url, ada.key, ada.id) as client:
            tokens = client.recall(QUERY)["tokens"]
            rows["Python"] = asyncio.run(in_python(client.recall, ada, calls))
        rows["Python, async"] = asyncio.run(in_async_python(ada, calls))
        with Node(project) as node:
            rows["Node"] = in_js(node.evaluate, server.url, ada, calls, " in Node")
        with Relay(server, project / JS_MODULES) as relay, sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            load_sdk(page, relay.url)
            rows["Chromium, through a relay"] = in_js(page.evaluate, relay.url, ada, calls, " in Chromium")

    print(f"Medians in ms, for a context of {tokens} tokens.\n")
    print("| Client | Plain REST | Recall, not cached | Added | Cached recall |\n|---|---|---|---|---|")
    for name, times in rows.items():
        rest, uncached, cached = (statistics.median(times[way]) for way in ("rest", "uncached", "cached"))
        print(f"| {name} | {rest:.2f} | {uncached:.2f} | {uncached - rest:.2f} | {cached:.3f} |")


if __name__ == "__main__":
    main()
