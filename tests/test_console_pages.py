"""What the console's pages show and do."""

from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.timezone import now
from hypothesis import given
from hypothesis import strategies as st

from buffer.models import BufferZone
from memobase import latency
from memobase.console import counting, sample, timings
from memobase.console.diffs import diff
from memobase.console.models import Role
from memobase.models import Project
from profiles.recall import hits
from profiles.recall.schemas import SearchRequest
from profiles.recall.search import search
from tests.console import member, superuser
from tests.model_server import error
from tests.talk import contents, flush, say, states

BUFFERS = "/admin/buffer/bufferzone/"


def act(client, action, entries=(), query="", **fields):
    chosen = {
        "_selected_action": [entry.pk for entry in entries or BufferZone.objects.all()[:1]],
        "select_across": int(not entries),
    }
    return client.post(BUFFERS + query, {"action": action, "index": 0, **chosen, **fields}, follow=True)


def parked(cast, *texts):
    entries = [say(cast, text).buffer_entry for text in texts]
    cast.user.buffer.update(status="failed", error="It failed.")
    return entries


def test_buffers_are_filtered_by_state_project_user_and_age(cast):
    [old] = parked(cast, "Old.")
    cast.user.buffer.update(created_at=now() - timedelta(days=2))
    new, root = say(cast, "New.").buffer_entry, superuser()

    def listed(query):
        return list(root.get(f"{BUFFERS}?{query}").context["cl"].result_list)

    assert listed("") == listed("project=test&user=ada&state=&age=") == [new, old]
    assert listed("state=failed") == listed("age=over-day") == [old]
    assert listed("age=under-hour") == [new]
    assert listed("user=bo") == listed("project=other") == listed("age=soon") == listed("state=%00") == []


def test_requeueing_a_selection_then_all_then_again_distils_each_blob_once(cast):
    first, *_ = parked(cast, "One.", "Two.", "Three.")
    operator = member(cast.project, Role.OPERATOR)

    assert "Requeued: 1." in act(operator, "requeue", [first]).text
    assert states(cast) == ["processing", "failed", "failed"]
    assert "Requeue all 2" in operator.get(f"{BUFFERS}?state=failed").text
    assert "Requeued: 2." in act(operator, "requeue", query="?state=failed").text
    assert "Requeued: 0." in act(operator, "requeue").text
    flush(cast)
    assert "Requeued: 0." in act(operator, "requeue").text
    assert (states(cast), sorted(contents(cast))) == (["done"] * 3, ["One.", "Three.", "Two."])


def test_a_role_in_one_project_gives_no_actions_in_another(cast):
    parked(cast, "One.")
    mixed = member(cast.project, Role.VIEWER)
    act(mixed, "requeue")
    mixed.account.memberships.create(project=Project.objects.create(id="other"), role=Role.OPERATOR)

    assert act(mixed, "requeue").status_code == 403
    assert states(cast) == ["failed"]


def test_flush_now_queues_the_namespaces_of_the_selection(cast):
    chosen = say(cast, "One.").buffer_entry
    say(cast, "Two.", namespace="work")

    act(member(cast.project, Role.OPERATOR), "flush", [chosen])

    assert states(cast) == ["processing", "idle"]


def test_discarding_asks_first_and_spares_what_arrived_meanwhile(cast):
    say(cast, "One.")
    operator = member(cast.project, Role.OPERATOR)

    question = act(operator, "discard")
    assert "Discard 1 blob?" in question.text and states(cast) == ["idle"]
    say(cast, "Two.")
    act(operator, "discard", asked_at=question.context["asked_at"].isoformat())

    assert list(cast.user.messages.values_list("text", flat=True)) == ["Two."]


def test_a_new_install_shows_the_next_step(db):
    page = superuser().get("/admin/").text

    assert "memobase demo" in page and "<canvas" not in page


def test_the_dashboard_names_an_outage_and_plots_what_happened(cast):
    Project.objects.update(monthly_token_quota=50_000)
    say(cast, "I keep bees.")
    flush(cast)
    latency.drain()
    for _ in range(3):
        search(cast.access, cast.user, SearchRequest(query="bees"))
        timings.save()
    say(cast, "And a cat.")
    flush(cast, lambda call: error(401, "Wrong key."))

    page = member(cast.project).get("/admin/")

    workers, model, _ = page.context["signs"]
    assert (workers.tone, model.tone, "401: Wrong key." in model.text) == ("bad", "bad", True)
    ingest, flushes, tokens, searches = (plot["data"]["series"] for plot in page.context["plots"])
    assert (sum(ingest["Blobs"]), sum(flushes["Flushes"]), tokens["Quota"][-1]) == (2, 1, 50_000)
    assert tokens["Tokens"][-1] > 0 and any(searches["Median, ms"]) and "3 in 24 hours" in page.text
    assert page.context["oldest"].status == "processing"


def test_percentiles_are_read_from_the_histogram():
    histogram = {8.0: 5, 1.0: 90, 64.0: 5}

    assert [timings.percentile(histogram, share) for share in (0.5, 0.95, 0.99)] == [1.0, 8.0, 64.0]
    assert timings.percentile({}, 0.5) is None


def test_large_counts_are_marked_as_estimates(cast, monkeypatch):
    parked(cast, "One.", "Two.", "Three.")
    assert type(counting.count(BufferZone.objects.all())) is int
    monkeypatch.setattr(counting, "EXACT_UP_TO", 2)

    assert counting.count(BufferZone.objects.all()).is_estimate


def test_settings_are_checked_before_they_are_saved(cast):
    root, url = superuser(), "/admin/projects/test/settings/"
    typed = {"plan": cast.project.plan, "masked_kinds": ["card"], "monthly_token_quota": 5}

    page = root.post(url, typed | {"profile_config": "language: en\r\nevent_tags: 3", "timezone": "Mars"}).text
    assert "Profile config, line 2" in page and "IANA time zone" in page
    assert Project.objects.get().monthly_token_quota is None

    root.post(url, typed | {"profile_config": "event_tags: [mood]"})
    saved = Project.objects.get()
    assert (saved.profile_config, saved.masked_kinds, saved.token_quota) == ("event_tags: [mood]", ["card"], 5)


def test_the_model_test_names_the_cause(cast):
    cast.model.default = lambda call: error(404, "No such model.")

    assert "404: No such model." in superuser().post("/admin/projects/test/test-model/").text


def test_projects_keys_and_webhooks_are_made_and_ended(cast):
    root = superuser()
    assert "exists already" in root.post("/admin/new-project/", {"id": "test"}).text
    assert root.post("/admin/new-project/", {"id": "shop"}).url == "/admin/projects/shop/"
    shop = Project.objects.get(pk="shop")

    root.post("/admin/projects/shop/keys/issue/", {"name": "web"})
    root.post(f"/admin/credentials/{shop.credentials.get().pk}/revoke/")
    assert shop.credentials.get().revoked_at

    assert "must be an http" in root.post("/admin/projects/shop/webhooks/add/", {"url": "nowhere"}).text
    shown, hook = root.post("/admin/projects/shop/webhooks/add/", {"url": cast.model.url}).text, shop.webhooks.get()
    hook.deliveries.create(type="memory.create", status="failed", outcome="HTTP 503")
    listing = root.get("/admin/projects/shop/webhooks/").text
    assert hook.secret in shown and hook.secret not in listing and "HTTP 503" in listing
    root.post(f"/admin/webhooks/{hook.pk}/pause/")
    assert not shop.webhooks.get().enabled
    root.post(f"/admin/webhooks/{hook.pk}/resume/")
    assert hook.deliveries.get().status == "pending"
    root.post(f"/admin/webhooks/{hook.pk}/remove/")
    assert not shop.webhooks.exists()


def test_bad_input_is_explained_in_the_form_and_stores_nothing(cast):
    root, user = superuser(), f"/admin/users/{cast.user.pk}/"
    typed = {"content": "Bees.", "type": "fact", "importance": 0.5, "namespace": "a*"}

    assert "may hold a *" in root.post(f"{user}memories/add/", typed).text
    assert "may hold a *" in root.post(f"{user}playground/send/", typed).text
    assert "Token budget: " in root.post(f"{user}playground/", {"query": "bees", "max_tokens": 0}).text
    assert not cast.user.memories.exists() and not cast.user.blobs.exists()


def test_a_query_in_the_playground_is_no_recall(cast):
    say(cast, "I keep bees.")
    flush(cast)

    page = member(cast.project).post(f"/admin/users/{cast.user.pk}/playground/", {"query": "bees", "max_tokens": 500})
    hits.write_pending()

    assert "I keep bees." in page.text
    assert cast.user.memories.get().last_used_at is None


def test_pages_make_no_more_queries_for_more_rows(cast):
    viewer, user = member(cast.project), f"/admin/users/{cast.user.pk}/"
    pages = ["/admin/", BUFFERS, "/admin/memobase/enduser/", "/admin/profiles/memory/", "/admin/profiles/source/"]
    pages += [user + tab for tab in ("", "memories/", "timeline/", "sessions/", "clients/")]

    def queries_after(*texts):
        for text in texts:
            say(cast, text, session=text)
            flush(cast)
            cast.project.users.create(external_id=text)
        counts = {}
        for url in pages:
            with CaptureQueriesContext(connection) as queries:
                assert viewer.get(url).status_code == 200
            counts[url] = len(queries)
        return counts

    assert queries_after("I row.") == queries_after("I ski.", "I sing.", "I bake.")


def test_the_demo_needs_no_model_can_be_repeated_and_spares_a_real_user(cast):
    for _ in range(2):
        call_command("demo", project="test")
    ines = cast.project.users.get(external_id=sample.USER_ID)
    assert ines.memories.filter(kind="persona").count() == 1 and not cast.model.calls
    assert "made-up sample" in superuser().get(f"/admin/users/{ines.pk}/").text

    call_command("demo", project="test", remove=True)
    assert not ines.memories.exists()

    Project.objects.create(id="other").users.create(external_id=sample.USER_ID)
    with pytest.raises(CommandError, match="real user"):
        call_command("demo", project="other")


@given(*[st.text("ab .\n住京", max_size=30)] * 2)
def test_a_diff_holds_both_wordings(old, new):
    runs = diff(old, new)

    assert "".join(text for mark, text in runs if mark != "ins") == old
    assert "".join(text for mark, text in runs if mark != "del") == new
