"""Words, passages and periods: the parts of recall that need no database."""

from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from profiles.recall.passages import PASSAGE_CHARACTERS, spans
from profiles.recall.periods import mentions
from profiles.recall.postings import Postings
from profiles.recall.words import digest, pack, words

WEDNESDAY = date(2024, 5, 15)
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@pytest.mark.parametrize(
    ("written", "asked"),
    [
        ("Zoë’s café", "zoe cafe"),
        ("Straße in Łódź", "strasse lodz"),
        ("ＡＢＣ１２３", "abc123"),
        ("she bought paintings", "buy painting"),
        ("call getUserName", "user name"),
        ("upgrade to v2.3.1.", "2.3.1"),
        ("it cost $12,500.50", "12500"),
        ("1.250.000 € or ₹1,25,000", "1250000 125000"),
        ("ខ្ញុំចូលចិត្តឆ្មា", "ឆ្មា"),
        ("رقم ٣٤٥", "345"),
        ("我對花生過敏", "过敏"),
        ("我用Python写代码", "python"),
        ("ｶﾀｶﾅ", "カタカナ"),
        ("у сестры в Казани", "сестра Казань"),
        ("أعمل في المستشفى", "مستشفى"),
        ("το κέντρο της Αθήνας", "αθηνα"),
        ("लड़कों", "लड़का"),
    ],
)
def test_other_spellings_give_the_same_words(written, asked):
    assert set(words(asked)) <= set(words(written))


def test_the_stored_form_of_a_word_never_changes():
    assert pack("Peanuts").hex() == "1c655557ad54b516"


@seeded
@given(st.text(st.characters(exclude_categories=())))
def test_any_text_packs_to_eight_bytes_a_word(text):
    assert len(pack(text)) == 8 * len(words(text))


@seeded
@given(st.lists(st.tuples(st.sampled_from(["a", "word ", "我", "。", "\n", " ", "End. "]), st.integers(1, 700))))
def test_passages_are_short_and_leave_nothing_out(runs):
    text = "".join(piece * count for piece, count in runs[:8])
    covered = {place for start, end in spans(text) for place in range(start, end)}

    assert all(end - start <= PASSAGE_CHARACTERS and text[start:end].strip() for start, end in spans(text))
    assert covered >= {place for place, character in enumerate(text) if not character.isspace()}


@seeded
@given(st.lists(st.lists(st.lists(st.sampled_from("abcde"), max_size=6), max_size=12), max_size=12))
def test_postings_added_in_any_batches_find_what_a_scan_finds(batches):
    postings, rows = Postings(), []
    for batch in batches:
        postings.extend(len(rows), [b"".join(map(digest, row)) for row in batch])
        rows += batch

    found = postings.find(np.frombuffer(b"".join(map(digest, "abz")), np.uint64))

    scanned = [(w, r, row.count(word)) for w, word in enumerate("abz") for r, row in enumerate(rows) if word in row]
    assert sorted(zip(*found, strict=True)) == scanned


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("Yesterday", "2024-05-14", "2024-05-14"),
        ("tomorrow's meeting", "2024-05-16", "2024-05-16"),
        ("the day before yesterday", "2024-05-13", "2024-05-13"),
        ("last week", "2024-05-06", "2024-05-12"),
        ("last weekend", "2024-05-11", "2024-05-12"),
        ("next month", "2024-06-01", "2024-06-30"),
        ("last Friday", "2024-05-10", "2024-05-10"),
        ("on Tuesday", "2024-05-21", "2024-05-21"),
        ("Friday's meeting", "2024-05-17", "2024-05-17"),
        ("I went swimming on Tuesday", "2024-05-14", "2024-05-14"),
        ("We booked it for Tuesday", "2024-05-21", "2024-05-21"),
        ("Tuesday last week", "2024-05-07", "2024-05-07"),
        ("next week on Friday", "2024-05-24", "2024-05-24"),
        ("on Monday, the 8th of May 2023", "2023-05-08", "2023-05-08"),
        ("the Friday before 8 May 2023", "2023-05-08", "2023-05-08"),
        ("周五开会", "2024-05-17", "2024-05-17"),
        ("我周二去了医院", "2024-05-14", "2024-05-14"),
        ("5月8日星期三", "2024-05-08", "2024-05-08"),
        ("这周天气怎么样", "2024-05-13", "2024-05-19"),
        ("金曜日", "2024-05-17", "2024-05-17"),
        ("12/30", "2023-12-30", "2023-12-30"),
        ("30/6", "2024-06-30", "2024-06-30"),
        ("due 5/6", "2024-05-06", "2024-05-06"),
        ("2026-11", "2026-11-01", "2026-11-30"),
        ("in 11/2026", "2026-11-01", "2026-11-30"),
        ("last summer", "2023-06-01", "2023-08-31"),
        ("a couple of days ago", "2024-05-13", "2024-05-13"),
        ("in the past 3 days", "2024-05-12", "2024-05-15"),
        ("in May 2023", "2023-05-01", "2023-05-31"),
        ("in December", "2023-12-01", "2023-12-31"),
        ("the last week of August 2023", "2023-08-01", "2023-08-31"),
        ("on the 3rd of June, 2022", "2022-06-03", "2022-06-03"),
        ("Sept. 3, 2022", "2022-09-03", "2022-09-03"),
        ("2022-06-03T10:00", "2022-06-03", "2022-06-03"),
        ("03.06.2022", "2022-06-03", "2022-06-03"),
        ("6/23/2022", "2022-06-23", "2022-06-23"),
        ("during 2021", "2021-01-01", "2021-12-31"),
        ("我上周做了什么", "2024-05-06", "2024-05-12"),
        ("明天开会", "2024-05-16", "2024-05-16"),
        ("下周三", "2024-05-22", "2024-05-22"),
        ("我三天前去了", "2024-05-12", "2024-05-12"),
        ("２０２３年５月８日", "2023-05-08", "2023-05-08"),
        ("去年五月", "2023-05-01", "2023-05-31"),
        ("十二天前", "2024-05-03", "2024-05-03"),
        ("二十五天前", "2024-04-20", "2024-04-20"),
        ("三月二十一日", "2024-03-21", "2024-03-21"),
        ("fourteen days ago", "2024-05-01", "2024-05-01"),
        ("twenty-two days ago", "2024-04-23", "2024-04-23"),
        ("the last thirty days", "2024-04-15", "2024-05-15"),
        ("先週の会議", "2024-05-06", "2024-05-12"),
        ("어제 뭐 했어", "2024-05-14", "2024-05-14"),
    ],
)
def test_a_phrase_names_its_days(text, first, last):
    [mention] = mentions(text, WEDNESDAY)
    assert mention.readings[0] == (date.fromisoformat(first), date.fromisoformat(last) + timedelta(1))


@pytest.mark.parametrize(
    "text",
    [
        "you may go",
        "runs every morning",
        "port 2020",
        "v2.3.1",
        "2023-02-31",
        "Hi April",
        "every Tuesday",
        "on Tuesdays",
        "每周二",
        "一周三次",
        "3/4",
        "5/16 inch",
        "open 24/7",
        "120/80",
        "on 1/2 of it",
        "2019-2020",
        "INV-2026-11",
    ],
)
def test_other_words_name_no_days(text):
    assert mentions(text, WEDNESDAY) == []


TIME_WORDS = "last next in on of ago may 31 0 999 2023 days years few sunday monthday 年 月 前 十 上 周 日 / . - ٣ İ"


@seeded
@given(st.lists(st.sampled_from([*TIME_WORDS.split(), " ", " ", " "])), st.dates(date(1000, 1, 1), date(9000, 1, 1)))
def test_any_jumble_of_time_words_gives_real_periods(pieces, today):
    for text in ("".join(pieces), " ".join(pieces)):
        for mention in mentions(text, today):
            assert 0 <= mention.start < mention.end <= len(text)
            assert all(first < after_last for first, after_last in mention.readings)
