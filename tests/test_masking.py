import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memobase.masking import KINDS, kinds_in, mask, mask_json
from tests import sensitive_samples as samples

CARD = "4111 " + "1111 " * 2 + "1111"
CHINESE_ID = "110105" + "19491231" + "002X"
WORD = "tulip" + "42"
seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)
fragments = st.sampled_from(
    [*samples.REPEATED_UNITS, CARD, CHINESE_ID, WORD, "\n", '"', "\\", "İ", "\ud83d", " is ", "٣"]
)
awkward_text = st.lists(fragments | st.text(max_size=5), max_size=12).map("".join)


@pytest.mark.parametrize(("name", "kind", "make", "contexts"), samples.SENSITIVE, ids=[s[0] for s in samples.SENSITIVE])
def test_a_sensitive_value_becomes_its_label_and_the_rest_stays(name, kind, make, contexts):
    rng = random.Random(name)
    for context in contexts * 15:
        text = context.format(make(rng))
        assert mask(text) == context.format(f"[{kind}]")
        assert kinds_in(text) == {kind}
        assert mask(mask(text)) == mask(text)


@pytest.mark.parametrize(("name", "make"), samples.HARMLESS, ids=[s[0] for s in samples.HARMLESS])
def test_lookalikes_are_left_alone(name, make):
    rng = random.Random(name)
    texts = [context.format(make(rng)) for context in samples.CONTEXTS * 15]
    assert [mask(text) for text in texts] == texts


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"Pay the invoice with {CARD} 12/29", "Pay the invoice with [card] 12/29"),
        (f"Put the order on {CARD}, cvv 737", "Put the order on [card], cvv [credential]"),
        (f"sk-__root__-{'0f' * 24} and mbt_{'0f' * 24}", "[credential] and [credential]"),
        (json.dumps(f"密码是{WORD}，电话5550123。"), json.dumps("密码是[credential]，电话[phone]。")),
        (json.dumps(f"contraseña: {WORD}é"), json.dumps("contraseña: [credential]")),
        (f"2024 {CARD}", "2024 [card]"),
        (CARD.replace(" ", "\u00a0"), "[card]"),
        (f"My ID number is {CHINESE_ID}.", "My ID number is [national_id]."),
        (f"身份证号{CHINESE_ID}手机１３８００１３８０００", "身份证号[national_id]手机[phone]"),
        ("My passport number is X1234567", "My passport number is [national_id]"),
        ("The phone number of my dentist is 5550123", "The phone number of my dentist is [phone]"),
        ("Try 212-555-0123 or 212-555-0124x12", "Try [phone] or [phone]x12"),
        ("+44 (0)20 7946 0958 10 times", "[phone] 10 times"),
        ("(+86) 138 0013 8000", "[phone]"),
        ("My PIN is 4821.", "My PIN is [credential]."),
        ('The passphrase is "four plain words here"', 'The passphrase is "[credential]"'),
        (f"log in as ada with password {WORD}", "log in as ada with password [credential]"),
        (f"https://example.com/?password={WORD}&page=2", "https://example.com/?password=[credential]&page=2"),
        (f"mysql -u root -p{WORD} shop", "mysql -u root -p[credential] shop"),
        (f"amqp://ada:p@{WORD}@broker/", "amqp://ada:[credential]@broker/"),
        (f"我的密码是{WORD}请保密", "我的密码是[credential]请保密"),
    ],
)
def test_values_are_found_as_people_write_them(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "My password is too short, and the old password was reset.",
        "I use a password manager. 我忘记密码了，密码是什么？",
        "The secret is patience, and a token of thanks.",
        "password = os.environ['DB_PASSWORD']",
        "def log_in(password: str, token: AccessToken) -> None:",
        "API_KEY=${API_KEY} max_tokens=4096",
        "pip install sk-learn-model-selection-tools",
        "The phone sold 2500000 units in 2019-2020.",
        "Call me on 2024-05-06 at 10:30.",
        "ISBN 978-0-306-40615-7, ERR_CONN_42, v2.3.1, http://localhost:8019/a@b",
        "order 13800138000",
    ],
)
def test_talk_about_secrets_is_not_a_secret(text):
    assert mask(text) == text
    assert kinds_in(text) == set()


def test_a_private_key_without_its_last_line_is_masked():
    cut_off = samples.private_key(random.Random(1)).rpartition("\n")[0]
    assert mask(f"{cut_off}\nIs it valid?") == "[credential]\nIs it valid?"


def test_only_the_chosen_kinds_are_masked():
    text = f"{CARD} and 212-555-0123"
    assert mask(text, ["phone"]) == f"{CARD} and [phone]"
    assert mask(text, []) == text
    assert mask_json({"password": WORD}, ["card"]) == {"password": WORD}


def test_tool_call_arguments_stay_valid_json():
    arguments = {"db_password": 'a "b" c', "note": f"line\n{CARD}", "phone": 5550123, "max_tokens": 1234567}
    call = {"function": {"name": "pay", "arguments": json.dumps(arguments)}}

    masked = json.loads(mask_json([call])[0]["function"]["arguments"])

    assert masked == {"db_password": "[credential]", "note": "line\n[card]", "phone": "[phone]", "max_tokens": 1234567}
    assert json.loads(call["function"]["arguments"]) == arguments


def test_json_with_nothing_to_mask_keeps_its_spelling():
    assert mask_json('{ "city":"Zo\\u00eb" }') == '{ "city":"Zo\\u00eb" }'


@pytest.mark.parametrize(
    "form", ['{"a": "%s", "b', '{"a": "%s", "a": 1}', "[" * 5000 + '"%s"' + "]" * 5000], ids=range(3)
)
def test_json_that_is_cut_off_repeats_a_key_or_nests_deeply_is_masked_as_text(form):
    assert mask_json(form % CARD) == form % "[card]"


def test_masked_keys_stay_distinct():
    assert mask_json({"212-555-0123": "Ada", "212-555-0124": "Bo"}) == {"[phone]": "Ada", "[phone] 2": "Bo"}


@seeded
@given(awkward_text)
def test_text_changes_exactly_when_a_kind_is_reported(text):
    masked = mask(text)
    assert (masked != text) == bool(kinds_in(text))
    assert all(f"[{kind}]" in masked for kind in kinds_in(text))
    assert kinds_in(text) <= set(KINDS)


@seeded
@given(awkward_text, awkward_text)
def test_a_card_in_its_own_sentence_never_survives(before, after):
    assert f"with {CARD} now" not in mask(f"{before}\nPay with {CARD} now.\n{after}")


@seeded
@given(
    st.recursive(
        awkward_text | st.integers() | st.none(),
        lambda inner: st.lists(inner) | st.dictionaries(awkward_text, inner),
        max_leaves=6,
    )
)
def test_json_in_a_string_is_masked_like_the_value_itself(value):
    assert json.loads(mask_json(json.dumps([value]))) == mask_json([value])


@pytest.mark.parametrize(
    ("texts", "masked"),
    [
        (["My password:", WORD], ["My password:", "[credential]"]),
        (["My password is", WORD], ["My password [credential]", "[credential]"]),
        (["My password is tul", "ip42 now."], ["My password is [credential]", "[credential] now."]),
        (["我的密码是", WORD], ["我的密码是", "[credential]"]),
        (["Pay with " + CARD[:9], CARD[10:], ", please."], ["Pay with [card]", "[card]", ", please."]),
        (["I forgot my password", "What now?"], ["I forgot my password", "What now?"]),
    ],
)
def test_a_value_that_crosses_the_parts_of_a_message_is_masked(ada, model, marker, texts, masked):
    ada.say({"role": "user", "content": [{"type": "text", "text": text} for text in texts]}, f"Noted, {marker}?")
    ada.flush()
    phone = ada.as_client("phone")

    assert [part["text"] for part in phone.contents("messages")[0]] == masked
    assert "\n".join(masked) in [found["content"] for found in phone.search(texts[0])]
    assert " ".join(masked) in model.calls_with(marker)[0].prompt
    assert [part["text"] for part in ada.contents("messages")[0]] == texts


@pytest.mark.parametrize("lead", ["My password is\n", "Password:\r\n\r\n", "**Password:**\n  ", "密码：\n"])
def test_a_password_on_the_line_below_its_name_is_masked(lead):
    assert mask(f"{lead}{WORD}\nThanks.") == f"{lead}[credential]\nThanks."


@pytest.mark.parametrize("text", ["password:\n  secretKeyRef:\n", "Password:\nUser2: ada", "PASSWORD=\nPORT2\n"])
def test_the_field_after_an_empty_password_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "form",
    [
        "my password is\u00a0{}",
        "pw: {}",
        "PASSWORD\t{}",
        "<password>{}</password>",
        "the password will be {}",
        "{} is my wifi password.",
    ],
)
def test_other_ways_to_name_a_password(form):
    assert mask(form.format(WORD)) == form.format("[credential]")


def test_invisible_spaces_do_not_hide_a_card():
    assert mask(CARD.replace(" ", "\u200b")) == "[card]"
