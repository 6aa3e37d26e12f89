"""What is kept from the model, what is refused of its answer, and how much the rest weighs."""

import pytest

from profiles.models import Memory
from tests.model_server import echo, op, reply
from tests.talk import contents, flush, say, states


def assistant(text):
    return {"role": "assistant", "content": text}


def calls_for(cast, *messages, script=echo, **fields):
    before = len(cast.model.calls)
    say(cast, *messages, **fields)
    assert flush(cast, script) == []
    return cast.model.calls[before:]


@pytest.mark.parametrize(
    "messages",
    [
        ["Hi there!", assistant("Hello! How can I help you today?"), "Thanks a lot, bye 👋"],
        ["你好", assistant("你好！有什么可以帮你的吗？"), "好的，谢谢你！"],
        ["hello", assistant("Hello, it is nice to hear from you."), "OK thanks"],
    ],
)
def test_greetings_and_thanks_make_no_call_and_still_end_in_an_event(cast, messages):
    assert calls_for(cast, *messages) == []
    assert (states(cast), cast.user.events.get().distilled) == (["done"], True)


@pytest.mark.parametrize(
    "messages",
    [
        ["Hi, I'm Ada."],
        ["谢谢，我对花生过敏"],
        ["Hiking"],
        [assistant("Are you vegetarian?"), "yes"],
        [assistant("你吃素吗"), "是的"],
        [assistant("Let's use PostgreSQL."), "ok"],
        [assistant("Do you drive?"), "👍"],
        ["Hi", assistant("Your order 4411 has shipped.")],
    ],
)
def test_anything_that_may_inform_reaches_the_model(cast, messages):
    assert len(calls_for(cast, *messages)) == 1


def test_an_answer_is_read_with_the_question_that_ended_the_batch_before(cast):
    calls_for(cast, "Suggest a dinner.", assistant("Are you vegetarian?"))

    [call] = calls_for(cast, "Yes.", script=lambda call: reply(op("add", [1, 2], "Is vegetarian.")))

    assert [text for *_, text in call.lines] == ["Are you vegetarian?", "Yes."]
    assert "Is vegetarian." in contents(cast)


def test_a_repeated_question_makes_no_call_and_a_new_one_does(cast):
    assert calls_for(cast, "What is a mortgage?", assistant("A loan."), script=lambda call: reply())
    assert not calls_for(cast, "what is a  mortgage?", assistant("A loan for a house."))
    assert calls_for(cast, "What is a mortgage?", namespace="project:home")
    assert calls_for(cast, "What is a 30-year mortgage?")


def test_a_repeat_refreshes_the_memory_and_adds_a_source_without_a_call(cast):
    calls_for(cast, "I take 50 mg of iron.")
    before = Memory.objects.get()

    assert not calls_for(cast, "I take 50 mg of iron")

    after = Memory.objects.get()
    assert after.said_at > before.said_at
    assert after.importance > before.importance
    assert sorted(after.sources.values_list("worded", flat=True)) == [False, True]
    assert calls_for(cast, "I take 100 mg of iron.")
    assert calls_for(cast, "I do not take 50 mg of iron.")


def test_the_same_words_are_news_after_a_change_or_on_another_day(cast):
    calls_for(cast, "I live in Lisbon.")
    calls_for(cast, "I moved to Porto.", script=lambda call: reply(op("replace", 1, "Lives in Porto.", known=1)))
    assert calls_for(cast, "I live in Lisbon.")

    calls_for(cast, "I fly tomorrow.", at="2026-03-01T10:00:00Z")
    assert calls_for(cast, "I fly tomorrow.", at="2026-04-01T10:00:00Z")


@pytest.mark.parametrize(
    ("said", "text", "importance"),
    [
        ("I drink tea.", "Drinks tea.", 0.5),
        ("I always drink tea.", "Drinks tea.", 0.7),
        ("一定不要放香菜", "不吃香菜", 0.7),
        ("I never smoke. I drink tea.", "Drinks tea.", 0.5),
        ("I lead Project Heron.", "Leads Project Heron.", 0.6),
        ("Project Heron must ship on 3 May.", "Project Heron ships on 3 May.", 0.9),
    ],
)
def test_strong_words_projects_and_dates_raise_importance(cast, said, text, importance):
    calls_for(cast, said, script=lambda call: reply(op("add", 1, text)))

    assert Memory.objects.get().importance == importance


DINNER = ["I need an idea for dinner.", assistant("Try a mushroom risotto.")]


@pytest.mark.parametrize(
    ("messages", "cited", "text", "is_kept"),
    [
        (DINNER, [1, 2], "The user loves mushroom risotto.", False),
        (DINNER, [1], "The user is a pilot from Denver.", False),
        (["What is my job?", assistant("You are a dentist in Oslo.")], [1, 2], "Is a dentist in Oslo.", False),
        ([*DINNER, "Yes, my favourite!"], [2, 3], "Loves mushroom risotto.", True),
        (["I can't eat gluten."], [1], "The user has a gluten intolerance.", True),
        (["I flew home yesterday."], [1], "The user flew home on Sunday 3 January 2027.", True),
        (["我对花生过敏"], [1], "用户对花生过敏", True),
        (["我对花生过敏"], [1], "Is allergic to peanuts.", True),
        (["Vivo en Sevilla con mis abuelos."], [1], "Tiene un barco rojo.", False),
    ],
)
def test_a_memory_rests_on_the_users_own_words(cast, messages, cited, text, is_kept):
    calls_for(cast, *messages, script=lambda call: reply(op("add", cited, text)))

    assert (contents(cast), cast.user.events.get().refused) == (([text], 0) if is_kept else ([], 1))


def test_a_miscounted_line_is_traced_to_the_message_that_says_it(cast):
    calls_for(cast, "I row.", "I keep bees.", script=lambda call: reply(op("add", 1, "Keeps bees.")))

    assert Memory.objects.get().sources.get().message.text == "I keep bees."


def test_a_known_memory_with_no_history_costs_one_call(cast):
    calls_for(cast, "I keep bees.")
    Memory.objects.get().history.all().delete()

    assert len(calls_for(cast, "My bees swarmed.")) == 1
