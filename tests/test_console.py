"""The console as staff meet it: in Chromium, against a real server."""

import json

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from memobase.console.models import Role
from tests.console import MARKUP, hire, press, signed_in, user_pk
from tests.following import Follower, edit
from tests.harness import ADMIN_PASSWORD, eventually
from tests.model_server import echo, op, reply


@pytest.fixture
def ada(server):
    """In a project of her own, so that lists and counts hold nobody else."""
    with server.user(key=server.new_project()) as user:
        yield user


def test_an_operator_finds_a_failed_blob_requeues_it_and_traces_its_memory(browser, server, model, ada, marker):
    model.on(marker, lambda call: "I would rather chat.")
    ada.say(f"I keep bees, {marker}.")
    ada.flush(wait=False)
    skip_backoff = "UPDATE memobase_job SET held_until = NULL WHERE claim IS NULL AND user_id = %s", [user_pk(ada)]
    eventually(lambda: server.sql(*skip_backoff) or ada.status()["buffer"]["failed"], timeout=90, interval=0.2)
    model.on(marker, lambda call: reply(op("add", 1, "Ada keeps bees.")))

    with signed_in(browser, server, hire(ada, Role.OPERATOR)) as page:
        expect(page.get_by_text("1 parked as failed")).to_be_visible()
        page.get_by_role("link", name="Failed blobs 1").click()
        page.get_by_role("link", name="I keep bees").click()
        journey = page.locator("#journey")
        expect(journey).to_contain_text("was not JSON of the shape asked for")
        expect(journey).to_contain_text("I would rather chat.")

        press(page, "Requeue")
        expect(journey.locator(".badge")).to_have_text("done")

        journey.get_by_role("link", name="Ada keeps bees.").click()
        expect(page.locator("#sources")).to_contain_text(f"I keep bees, {marker}.")
        page.locator("#sources").get_by_role("link", name="open").click()
        expect(page.locator(".said:target")).to_contain_text("I keep bees")


def test_a_selection_is_discarded_and_all_the_rest_requeued(browser, server, ada):
    spam, *rest = (ada.say(text)["id"] for text in ("Buy watches.", "I row.", "I ski."))
    server.sql("UPDATE buffer_bufferzone SET status = 'failed' WHERE blob_id = ANY(%s::uuid[])", [[spam, *rest]])

    with signed_in(browser, server, hire(ada, Role.OPERATOR)) as page:
        page.get_by_role("link", name="Buffers").click()
        page.get_by_role("link", name="Failed", exact=True).click()
        page.locator("tr", has_text="Buy watches.").get_by_role("checkbox").check()
        page.locator("select[name=action]").select_option("discard")
        press(page, "Run")
        expect(page.get_by_text("Discard 1 blob?")).to_be_visible()
        press(page, "Discard")
        press(page, "Requeue all 2")
        expect(page.get_by_text("Requeued: 2.")).to_be_visible()

    eventually(lambda: ada.status()["buffer"] == {"idle": 0, "processing": 0, "done": 2, "failed": 0})


def test_an_edit_reaches_clients_and_never_overwrites_a_newer_one(browser, server, ada):
    memory = ada.remember("Ada lives in Lisbon.", topic="contact_info", sub_topic="city")

    with signed_in(browser, server, hire(ada, Role.OPERATOR)) as page, Follower(ada) as client:
        page.goto(f"/admin/users/{user_pk(ada)}/")
        profile, dialog = page.locator("#profile"), page.get_by_role("dialog")
        press(profile, "Edit")
        dialog.get_by_label("Content").fill("Ada lives in Porto.")
        press(dialog, "Save")
        expect(profile).to_contain_text("Ada lives in Porto.")
        assert client.next()["content"] == "Ada lives in Porto."
        assert "Porto" in ada.context() and "Lisbon" not in ada.context()

        press(profile, "Edit")
        dialog.get_by_label("Content").fill("Ada lives in Faro.")
        edit(ada, {**memory, "version": 2}, content="Ada lives in Braga.")
        expect(profile).to_contain_text("Braga")  # By the socket: nothing was reloaded.
        press(dialog, "Save")
        expect(dialog.locator("del")).to_have_text("Braga")
        expect(dialog.locator("ins")).to_have_text("Faro")
        assert ada.contents() == ["Ada lives in Braga."]

        press(dialog, "Save mine over it")
        profile.get_by_role("link", name="Ada lives in Faro.").click()
        expect(page.locator("#history del")).to_have_text(["Braga", "Porto", "Lisbon"])

        press(page, "Archive")
        expect(page.get_by_role("button", name="Restore")).to_be_visible()
        assert "Faro" not in ada.context()
        press(page, "Restore")
        expect(page.get_by_role("button", name="Archive")).to_be_visible()
        assert "Faro" in ada.context()
        press(page, "Delete")
        press(dialog, "Delete")
        expect(page.get_by_text("0 memories")).to_be_visible()


def test_a_viewer_cannot_write_or_see_another_project(browser, server, ada):
    memory = ada.remember("Ada keeps bees.")
    stranger = server.user(key=server.new_project())
    stranger.remember("A stranger's secret.")
    ours, theirs = f"/admin/users/{user_pk(ada)}/", f"/admin/users/{user_pk(stranger)}/"

    with signed_in(browser, server, hire(ada, Role.VIEWER)) as page:
        page.get_by_role("button", name="Find a user").click()
        page.locator("#search-input-command").press_sequentially("user-")
        expect(page.locator("#command-results-list li")).to_have_count(1)
        page.get_by_role("link", name=ada.id).click()
        expect(page.get_by_text("Ada keeps bees.")).to_be_visible()
        expect(page.locator(".console button")).to_have_count(0)

        cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
        form = {"version": "1", "csrfmiddlewaretoken": cookies["csrftoken"]}
        refused = page.request.post(f"{ours}memories/{memory['id']}/archive/", form=form)
        assert (refused.status, "needs the operator role" in refused.text()) == (403, True)
        assert page.request.get(theirs).status == 404

    def socket(path, origin=server.url, session=cookies["sessionid"]):
        headers = {"Cookie": f"sessionid={session}"}
        return connect(f"ws://127.0.0.1:{server.port}{path}live", origin=origin, additional_headers=headers, proxy=None)

    for status, attempt in [(404, [theirs]), (403, [ours, "http://127.0.0.1:1"]), (401, [ours, server.url, "none"])]:
        with pytest.raises(InvalidStatus, match=str(status)), socket(*attempt):
            pass
    with socket(ours) as feed:
        assert json.loads(feed.recv(30))["type"] == "ready"
        ada.remember("Ada has a cat.")
        assert "cat" not in feed.recv(30).replace("action", "")
        server.sql("DELETE FROM django_session WHERE session_key = %s", [cookies["sessionid"]])
        ada.remember("Ada has a dog.")
        assert json.loads(feed.recv(30))["status"] == 401
        with pytest.raises(ConnectionClosed):
            feed.recv(30)


def test_the_playground_explains_recall_and_follows_a_message(browser, server, model, ada, marker):
    model.on(marker, echo)
    ada.remember("Ada is allergic to peanuts.")
    ada.remember("The office bans peanuts.", namespace="work")

    with signed_in(browser, server, hire(ada, Role.ADMINISTRATOR, raw=True)) as page:
        dialog = page.get_by_role("dialog")
        page.goto(f"/admin/users/{user_pk(ada)}/clients/")
        press(page, "New token")
        dialog.get_by_label("Client").fill("desk")
        dialog.get_by_label("Namespaces").fill("work")
        press(dialog, "Create")
        token = dialog.locator(".secret").inner_text()
        assert server.user(ada.id, token).contents() == ["The office bans peanuts."]
        press(dialog, "Done")
        expect(page.locator("body")).not_to_contain_text(token)

        page.get_by_role("link", name="Playground").click()
        page.get_by_label("Query").fill("peanuts")
        press(page, "Recall")
        expect(page.locator(".result")).to_contain_text(["allergic"])
        expect(page.locator(".result")).to_contain_text("words")
        assert page.locator("#context").text_content() == ada.context("peanuts")
        expect(page.locator("#left-out")).to_contain_text("Its namespace, work, is not among those searched.")
        page.get_by_label("As", exact=True).select_option(label="desk")
        press(page, "Recall")
        expect(page.locator(".result")).to_contain_text(["office"])

        page.get_by_text("Send a message as this user").click()
        page.get_by_label("Message").fill(f"I row on Sundays, {marker}.")
        press(page, "Send")
        expect(page.locator("#journey").get_by_role("link", name="I row on Sundays").first).to_be_visible()

        with page.expect_download() as download:
            press(page, "Export")
        assert "allergic to peanuts" in download.value.path().read_text()
        press(page, "Forget")
        expect(dialog).to_contain_text("1messages")
        press(dialog, "Forget")
        expect(page.get_by_text("The user is forgotten.")).to_be_visible()
        assert ada.contents() == []


def test_every_page_keeps_text_as_text_and_fits_a_phone(browser, server, marker):
    odd = server.user(f"{MARKUP} {marker}", server.new_project())
    odd.say({"role": "user", "name": MARKUP, "content": MARKUP + "x" * 300}, session=MARKUP, client=MARKUP)
    odd.flush()
    memory = odd.remember(MARKUP, topic=MARKUP, sub_topic=MARKUP, entities=[MARKUP])
    odd.as_client(MARKUP)
    pk = user_pk(odd)
    [(entry, project)] = server.sql(
        "SELECT b.id, project_id FROM buffer_bufferzone b, memobase_enduser u WHERE user_id = u.id AND u.id = %s", [pk]
    )
    with_text = [
        *(f"users/{pk}/{tab}" for tab in ("", "memories/", "timeline/", "sessions/", "clients/", "playground/")),
        *(f"{table}/?project={project}" for table in ("memobase/enduser", "buffer/bufferzone", "memobase/credential")),
        f"users/{pk}/memories/{memory['id']}/",
        f"profiles/memory/{memory['id']}/change/",
        f"buffers/{entry}/",
        f"projects/{project}/",
    ]
    others = ["", "audit/", "tables/", "memobase/project/", "new-project/", "console/account/", "console/account/add/"]
    others += [f"projects/{project}/{tab}/" for tab in ("settings", "webhooks", "staff")]

    with signed_in(browser, server, "admin", ADMIN_PASSWORD) as page:
        page.set_viewport_size({"width": 390, "height": 800})
        for path in with_text + others:
            assert page.goto(f"/admin/{path}").ok, path
            assert page.locator("img[src=x]").count() == 0, path
            assert path in others or MARKUP in page.locator("#content").text_content(), path
            if page.evaluate("document.documentElement.scrollWidth") > 390:
                page.problems.append(f"{path} is too wide")

        page.set_viewport_size({"width": 1280, "height": 800})
        page.goto(f"/admin/buffer/bufferzone/?project={project}")
        expect(page.locator("#result_list th.column-age")).to_be_in_viewport(ratio=1)
