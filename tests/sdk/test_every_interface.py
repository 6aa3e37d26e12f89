"""One fact travels through every interface."""

from memobase_client import Memobase
from openai import OpenAI

from tests.harness import eventually
from tests.model_server import op, reply
from tests.sdk.drivers import JS_MODULES, JsDriver, load_sdk
from tests.sdk.relay import Relay
from tests.test_mcp import connected, over_http

TOLD, CORRECTED = "The dentist is on Monday.", "The dentist is on Friday."


def test_a_fact_is_told_pushed_recalled_corrected_and_fresh(server, model, marker, js_project, browser):
    ada = server.user()
    chat_app, web_app, ide, script = (ada.as_client(name) for name in ("chat", "web", "ide", "script"))
    model.on(marker, lambda call: reply(op("add", 1, TOLD)) if call.is_flush else "Noted.")

    with Relay(server, js_project / JS_MODULES) as relay:
        page = browser.new_page()
        load_sdk(page, relay.url)
        web = JsDriver(page.evaluate)
        web.open(relay.url, web_app.key, ada.id)
        web.subscribe()

        def recalled_in_browser():
            requests = len(relay.requests)
            context = web.start("recall", "When is the dentist?")()["context"]
            return context, len(relay.requests) == requests

        OpenAI(base_url=f"{server.url}/v1", api_key=chat_app.key).chat.completions.create(
            model="any", messages=[{"role": "user", "content": f"My dentist, {marker}, sees me on Monday."}]
        )
        ada.flush()
        [pushed] = eventually(lambda: [change for change in web.heard()[0] if change["content"] == TOLD])

        with connected(over_http(ide)) as tools:
            assert TOLD in tools("search_memories", query="dentist")
        eventually(lambda: recalled_in_browser()[1])
        assert TOLD in recalled_in_browser()[0]

        with Memobase(server.url, script.key, ada.id) as python:
            python.edit(pushed, content=CORRECTED).result()
        eventually(lambda: any(change["content"] == CORRECTED for change in web.heard()[0]))

        context, _ = recalled_in_browser()
        assert CORRECTED in context
        assert TOLD not in context
        web.finish()
