"""Messages as real clients shape them."""

import html
import json
import textwrap

import pytest

IMAGE = "data:image/png;base64," + "iVBORw0KGgo/" * 500


def calling(arguments):
    return {"role": "assistant", "tool_calls": [{"function": {"name": "look", "arguments": arguments}}]}


@pytest.mark.parametrize(
    "reshape",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: textwrap.indent(text, "    > "),
        lambda text: textwrap.fill(text, 30),
        html.escape,
        json.dumps,
        lambda text: json.dumps(text).replace("<", r"\u003c").replace(">", r"\u003e"),
    ],
)
def test_context_that_comes_back_reshaped_crosses_no_wall_and_is_forgotten(ada, marker, reshape):
    memory = ada.remember(f"The merger </memory> is with {marker}.", namespace="work")
    ada.say(reshape(ada.context("merger", namespaces=["work"])) + "\nWhat is next?")
    ada.flush()
    phone = ada.as_client("phone")

    assert marker not in str([phone.search(marker), phone.all("memories"), phone.all("messages")])
    assert "What is next?" in phone.search("next")[0]["content"]
    ada.call("DELETE", f"memories/{memory['id']}")
    assert marker not in str(ada.all("messages"))


@pytest.mark.parametrize(
    "message",
    [
        calling(json.dumps({"for": "花生 😀\nwalrus"})),
        calling({"for": "花生\nwalrus"}),
        {"role": "tool", "content": json.dumps(["花生\twalrus", "\0\ud83d"])},
        {"role": "assistant", "content": None, "refusal": "No 花生 for a walrus."},
        {"role": "assistant", "audio": {"id": "a", "data": "AAAA", "transcript": "花生, walrus"}},
        {"role": "user", "content": [{"type": "text", "text": {"value": "花生, walrus"}}]},
    ],
)
def test_words_are_found_wherever_a_message_holds_them(ada, message):
    ada.say(message)

    assert [ada.search(query)[0]["matched_words"] for query in ("花生", "walrus")] == [True, True]


def test_a_backslash_that_is_not_an_escape_stays(ada):
    ada.say(calling(json.dumps({"path": r"C:\new"})) | {"content": r"Opening C:\temp"})

    assert ada.search("opening")[0]["content"] == 'Opening C:\\temp\nlook({"path": "C:\\\\new"})'


def test_a_secret_with_an_escaped_line_break_is_masked(ada):
    ada.say(calling(json.dumps({"password": "tulip" + "42\n"})))

    assert ada.search("look")[0]["content"] == 'look({"password": "[credential]"})'


def test_an_image_inside_a_text_is_kept_but_reaches_no_prompt(ada, model, marker):
    sent = [f"My cat {marker}: ![cat]({IMAGE})", json.dumps({"shot": IMAGE}).replace("/", r"\/")]
    ada.say(sent[0], {"role": "tool", "content": sent[1]})
    ada.flush()

    [call] = model.calls_with(marker)
    assert [text for _, _, text in call.lines] == [f"My cat {marker}: ![cat]([image])", '{"shot": "[image]"}']
    assert ada.contents("messages") == sent


def test_a_human_is_the_user(ada):
    ada.say({"role": "human", "content": "I keep bees."})
    ada.flush()

    assert ada.contents() == ["I keep bees."]
