"""Made-up secrets and their harmless lookalikes, built at run time so that no scanner finds one in the source."""

import base64
import json
import string
import uuid

import phonenumbers
from stdnum import luhn, verhoeff
from stdnum.cn import ric
from stdnum.es import dni

ALNUM = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
REGIONS = ["US", "GB", "DE", "FR", "CN", "JP", "IN", "BR", "AU", "ES", "KR", "MX", "NG", "SG", "IT", "NL"]
# None of these says what the value is.
CONTEXTS = [
    "{}",
    "Here it is: {}.",
    "Use {}, then tell me (thanks!)",
    "({})",
    "这是{}请记一下",
    "これは{}です",
    '{{"value": "{}"}}',
    "first line\r\n{}\r\nlast line",
    r'print("one\n{}\ttwo")',
    "| Ada | `{}` |",
    "In 2019 it was {} and it still is",
]


def chars(rng, count, alphabet=ALNUM):
    return "".join(rng.choices(alphabet, k=count))


def digits(rng, count):
    return chars(rng, count, string.digits)


def token(rng):
    prefix, length = rng.choice(
        [
            ("sk-", 48),
            ("sk-proj-", 120),
            ("sk-ant-api03-", 95),
            ("ghp_", 36),
            ("github_pat_", 82),
            ("glpat-", 20),
            ("xoxb-", 50),
            ("sk_live_", 24),
            ("hf_", 34),
            ("AIza", 35),
            ("npm_", 36),
            ("whsec_", 32),
        ]
    )
    return rng.choice([prefix + chars(rng, length)] * 9 + ["AKIA" + chars(rng, 16, string.ascii_uppercase + "234567")])


def jwt(rng):
    parts = [json.dumps({"alg": "HS256"}).encode(), json.dumps({"sub": digits(rng, 6)}).encode(), rng.randbytes(32)]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def private_key(rng):
    name = rng.choice(["", "RSA ", "EC ", "OPENSSH "]) + "PRIVATE KEY"
    return f"-----BEGIN {name}-----\n{base64.encodebytes(rng.randbytes(300)).decode()}-----END {name}-----"


def password(rng):
    word = rng.choice(["tulip", "Marmot", "blueHeron", "quartz"])
    return rng.choice([word + digits(rng, 3), f"{word}!{digits(rng, 2)}", chars(rng, 11) + "7", f"{word}#{word}", word])


def card(rng):
    prefix, length = rng.choice(
        [("4", 16), ("51", 16), ("2221", 16), ("37", 15), ("6011", 16), ("62", 19), ("3530", 16)]
    )
    number = prefix + digits(rng, length - len(prefix) - 1)
    number += luhn.calc_check_digit(number)
    groups = (
        [number[:4], number[4:10], number[10:]] if length == 15 else [number[i : i + 4] for i in range(0, length, 4)]
    )
    return rng.choice(["", " ", "-"]).join(groups)


def national_id(rng):
    chinese = f"110105{rng.randint(1950, 2010)}{rng.randint(1, 12):02}{rng.randint(1, 28):02}{digits(rng, 3)}"
    spanish, indian = digits(rng, 8), str(rng.randint(2, 9)) + digits(rng, 10)
    indian += verhoeff.calc_check_digit(indian)
    return rng.choice(
        [
            chinese + ric.calc_check_digit(chinese + "0"),
            f"{rng.randint(100, 665)}-{rng.randint(10, 99)}-{rng.randint(1000, 9999)}",
            spanish + dni.calc_check_digit(spanish),
            f"{indian[:4]} {indian[4:8]} {indian[8:]}",
            f"AB {digits(rng, 2)} {digits(rng, 2)} {digits(rng, 2)} C",
        ]
    )


def phone(rng, *styles):
    example = phonenumbers.example_number_for_type(rng.choice(REGIONS), rng.choice([0, 1]))  # Fixed line or mobile.
    example.national_number += rng.randrange(1000) - example.national_number % 1000
    return phonenumbers.format_number(example, getattr(phonenumbers.PhoneNumberFormat, rng.choice(styles)))


def national_phone(rng):
    return phone(rng, "NATIONAL")


PASSWORD_CONTEXTS = [
    "my password is {}",
    "The wifi password is {}, write it down.",
    "My password for the bank is {}.",
    "I changed my password to {} and it works",
    "密码是{}，别告诉别人",
    "我的密码：{}",
    "DB_PASSWORD={}\nDEBUG=1",
    '{{"user": "ada", "password": "{}"}}',
    "**Password:** {}",
    "mi contraseña es {}",
]
PHONE_CONTEXTS = ["Call me on {} tonight", "my number is {}.", "Tel: {}", "我的电话是{}谢谢", "phone={}"]
# Name, kind, maker of a value, and the texts in which it is placed.
SENSITIVE = [
    ("API tokens", "credential", token, CONTEXTS),
    ("JWTs", "credential", jwt, CONTEXTS),
    ("Private keys", "credential", private_key, CONTEXTS),
    ("Passwords, named", "credential", password, PASSWORD_CONTEXTS),
    (
        "Passwords in URLs",
        "credential",
        lambda rng: chars(rng, 12),
        ["postgres://app:{}@db/x", "see redis://:{}@cache:6379"],
    ),
    (
        "Plain keys, named",
        "credential",
        lambda rng: chars(rng, 32, HEX),
        ["api_key={}", "the token is {}", "Bearer {}"],
    ),
    ("Cards", "card", card, CONTEXTS),
    ("National IDs", "national_id", national_id, CONTEXTS),
    ("Phones with a country code", "phone", lambda rng: phone(rng, "E164", "INTERNATIONAL"), CONTEXTS),
    ("National phones, named", "phone", national_phone, PHONE_CONTEXTS),
]
# These cannot all be told from other numbers and words; the benchmark says how many are missed.
AMBIGUOUS = [
    ("National phones, unnamed", "phone", national_phone, CONTEXTS),
    ("Passwords, unnamed", "credential", password, CONTEXTS),
]


def date(rng):
    year, month, day = rng.randint(1950, 2040), rng.randint(1, 12), rng.randint(1, 28)
    forms = ["{0}-{1:02}-{2:02}", "{2:02}.{1:02}.{0}", "{1}/{2}/{0}", "{0}{1:02}{2:02}", "{2:02}-{1:02}-{0} 10:30"]
    return rng.choice([*forms, "{0}-{1:02}-{2:02}T09:15:00+05:30", "{0}年{1}月{2}日"]).format(year, month, day)


HARMLESS = [
    (
        "Order numbers, named",
        lambda rng: rng.choice(["order #", "订单号", "Invoice no. "]) + digits(rng, rng.randint(6, 19)),
    ),
    ("Hyphenated codes", lambda rng: f"{digits(rng, 3)}-{digits(rng, 7)}-{digits(rng, 7)}"),
    ("Dates and times", date),
    ("Unix times", lambda rng: str(rng.randint(10**9, 2 * 10**9) * rng.choice([1, 1000, 10**6]))),
    ("Versions and addresses", lambda rng: ".".join(str(rng.randint(0, 255)) for _ in range(rng.randint(3, 4)))),
    ("Commit hashes", lambda rng: chars(rng, rng.choice([7, 8, 12, 40, 64]), HEX)),
    ("UUIDs", lambda rng: str(uuid.UUID(int=rng.getrandbits(128)))),
    ("Amounts", lambda rng: rng.choice(["${:,.2f}", "{:+.6f}", "{}"]).format(rng.random() * 10 ** rng.randint(0, 9))),
]

# Long inputs on which a careless pattern takes quadratic time.
REPEATED_UNITS = [
    "a",
    "7",
    "1 ",
    "1-",
    "+1",
    "4111 ",
    "eyJ",
    "-eyJaaaaaaaaa",
    "sk-",
    "://a:",
    "password",
    "password=",
    "密码",
]
REPEATED_UNITS += [
    "token: '",
    "token:",
    "password for ",
    " ",
    "-----BEGIN " + "PRIVATE KEY-----",
    "mysql ",
    "bearer ",
    "tel 5550100, ",
]
