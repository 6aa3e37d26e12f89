"""Seeded properties that say what the right reading of a generated input is, not only that there is one."""

import json
import unicodedata
from datetime import UTC, date, datetime, timedelta, timezone
from email.utils import format_datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from blobs.readers import UnreadableFile, read_messages
from blobs.readers.times import read_time
from memobase.masking import mask
from profiles.recall.periods import mentions
from profiles.recall.words import words
from tests.chat_files import FORMATS
from tests.sensitive_samples import SENSITIVE

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
any_text = st.text(st.sampled_from("aBé9 -_.'+#花生ラ땅ถั่я🦄\n") | st.characters(), max_size=20)
moments = st.builds(
    lambda moment, quarters: moment.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=15 * quarters))),
    st.datetimes(datetime(1980, 1, 1), datetime(2200, 1, 1)),
    st.integers(-48, 56),
)


@seeded
@given(any_text, any_text)
def test_the_words_of_a_text_do_not_depend_on_its_neighbours(first, second):
    assert words(f"{first} {second}") == words(first) + words(second)


@seeded
@given(any_text, st.sampled_from(["NFC", "NFD", "NFKC"]))
def test_every_unicode_form_of_a_text_has_the_same_words(text, form):
    assert words(unicodedata.normalize(form, text)) == words(text)


@seeded
@given(st.text("花生过敏我对猫东京ラーメン땅콩", min_size=1, max_size=12), st.integers(0, 11), st.integers(1, 4))
def test_any_part_of_an_unspaced_sentence_finds_it(text, start, length):
    part = text[start % len(text) :][:length]

    assert words(part) and set(words(part)) <= set(words(text))


@seeded
@given(st.lists(st.sampled_from(SENSITIVE), min_size=2, max_size=4), st.randoms(use_true_random=True))
def test_several_secrets_in_one_text_are_each_masked_and_masking_again_changes_nothing(samples, chance):
    lines = [(chance.choice(contexts), make(chance), kind) for _, kind, make, contexts in samples]
    masked = mask("\n\nAnd then:\n\n".join(context.format(secret) for context, secret, _ in lines))

    assert masked == "\n\nAnd then:\n\n".join(context.format(f"[{kind}]") for context, _, kind in lines)
    assert mask(masked) == masked


@seeded
@given(st.dates(date(1970, 1, 1), date(2099, 1, 1)), st.dates(date(2000, 1, 1), date(2099, 1, 1)))
def test_every_spelling_of_a_day_in_a_query_names_that_day(day, today):
    spellings = [
        f"{day}",
        f"{day:%B} {day.day}, {day.year}",
        f"{day.day} {day:%b %Y}",
        f"{day.year}年{day.month}月{day.day}日",
    ]
    for spelling in spellings:
        [mention] = mentions(f"what happened on {spelling}?", today)
        assert mention.readings[0] == (day, day + timedelta(1))


@seeded
@given(moments)
def test_every_spelling_of_a_time_in_a_file_gives_that_time(moment):
    seconds = int(moment.timestamp())
    with_zone = [seconds, str(seconds), seconds * 1000, moment.isoformat(), format_datetime(moment)]
    with_zone.append(f"{moment:%a %b %d %Y %H:%M:%S GMT%z} (Local Time)")
    without = [f"{moment:{form}}" for form in ("%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%B %d, %Y %I:%M:%S %p")]

    assert {read_time(spelling, UTC) for spelling in with_zone} == {moment}
    assert {read_time(spelling, moment.tzinfo) for spelling in without} == {moment}


@settings(seeded, max_examples=400)
@given(st.lists(st.sampled_from([*"-/.:+ TZ年", "2024", "0001", "9999", "05", "31", "99", "May", "pm", "GMT", "e9"])))
def test_any_jumble_in_place_of_a_time_is_a_real_moment_or_a_clear_error(pieces):
    try:
        moment = read_time("".join(pieces), UTC)
    except UnreadableFile as error:
        assert "write it like" in str(error)
    else:
        assert moment is None or moment.utcoffset() is not None


@settings(seeded, max_examples=80)
@given(
    form=st.sampled_from(FORMATS),
    texts=st.lists(any_text.map("<{}>".format), min_size=1, max_size=4),
    name=st.sampled_from(["a.json", "A.JSON", "a.jsonl", "a.txt"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r\n\r\n"]),
)
def test_however_a_chat_was_saved_it_gives_the_same_messages(tmp_path_factory, form, texts, name, encoding, line_end):
    path = tmp_path_factory.getbasetemp() / name
    saved = json.dumps(form("a", texts), ensure_ascii=False, indent=None if name == "a.jsonl" else 1) + "\n"
    path.write_bytes(saved.replace("\n", line_end).encode(encoding, "replace"))

    assert [message.body["content"] for message in read_messages(path)] == [
        t.encode(errors="replace").decode() for t in texts
    ]
