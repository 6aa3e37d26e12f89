"""Find credentials: by their own shape, by where they stand, or by the name that introduces them.

Every repeat in these patterns is bounded, or is consumed by the match, so that time stays linear.
"""

import re
from collections.abc import Iterator

from memobase.masking.cues import AFTER_ESCAPE
from memobase.text import lower_keeping_offsets

Span = tuple[int, int]

_LONG_WORD = re.compile(r"[A-Za-z0-9_-]{16}")
_TOKEN = re.compile(
    rf"(?:(?<![A-Za-z0-9])|{AFTER_ESCAPE})"
    r"""(?:
        (?:sk|xai|pplx|gsk|glpat|gldt|glrt|xox[abeprs]|xapp|pypi|GOCSPX|nvapi|tvly)-[\w-]{20,}+
      | (?:[sr]k_(?:live|test)|whsec|gh[pousr]|github_pat|hf|gsk|npm|r8|do[opr]_v1|shp(?:at|ca|pa|ss)
          |lin_api|ntn|sbp|sb_secret|dckr_pat|pcsk|lsv2|glsa|mb[a-z]?)_[\w+/=-]{20,}+
      | (?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])
      | (?:AIza|ya29\.|hvs\.|AGE-SECRET-KEY-|ATATT|LTAI|AKID)[\w-]{16,}+
      | SG\.[\w-]{16,32}+\.[\w-]{32,}+
      | (?:SK|dapi|key-)[0-9a-f]{32}(?![A-Za-z0-9])
      | \d{8,10}:AA[\w-]{32,}+
      | (?<![_-])eyJ[\w-]{8,}+(?:\.[\w-]*+){1,3}\.[\w-]++
    )""",
    re.VERBOSE | re.ASCII,
)
# A key that was pasted without its last line is masked as far as its encoded lines go.
_PRIVATE_KEY = re.compile(
    r"""-----BEGIN[A-Z0-9 ]{0,24}PRIVATE\ KEY(?:\ BLOCK)?-----
    (?: (?:[^-]++|-(?!----))*+-----END[A-Z0-9 ]{0,40}----- | (?:(?:\s|\\[rn])*+[A-Za-z0-9+/=]{16,}+)++ )""",
    re.VERBOSE,
)
# Each pattern runs only on text that holds its (lower-case) hint, and masks its first group.
_BY_POSITION = [
    (hint, re.compile(pattern, re.ASCII))
    for hint, pattern in [
        ("://", r"://[^\s:/@\"']{0,128}+:([^\s/\"']{1,256})@(?=[\w\[])"),
        ("hooks", r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{24,}+)"),
        ("sig", r"[?&](?i:sig|signature|x-amz-signature|x-goog-signature)=([\w%+/=-]{16,}+)"),
        ("bearer", r"\b(?i:bearer) ++(?=[A-Za-z._~+/-]{0,64}\d)([\w.~+/=-]{11,}[\w=])"),
        ("authorization", r"(?i:authorization[\\\"']{0,2} ?[:=] ?[\\\"']{0,2}(?:basic|token) )([\w+/=-]{8,}+)"),
        ("curl", r" (?:-u|--user) [\"']?[\w.@-]{1,64}+:([^\s\"']++)"),
        ("mysql", r"\bmysql\w{0,8} [^\n]{0,100}? -p[\"']?([^\s\"']{4,}+)"),
        ("</", r"<(?i:password|passwd|secret|api_?key|token)>([^\s<]{4,256}+)</"),
        ("pass", r"(?<!\S)(?=\S{0,63}\d)(\S{4,64}+) is (?:my|our|the) (?:\w{1,16} )?(?i:password|passcode)(?! ?\w)"),
        ("identified by", r"(?i:identified by) '([^'\n]{1,128}+)'"),
    ]
]

_PASSWORD_NAMES = (
    r"pass(?:word|wd|phrase|code|wort)|(?<![a-z])(?:pwd|pw(?![a-z])|pin(?:[ _]?(?:code|number))?|cv[vc]2?)|(?<=_)pass"  # noqa: S105
    r"|contraseña|mot[ _]de[ _]passe|(?<![a-z])senha|пароль|密码|密碼|口令|パスワード|暗証番号|비밀번호"
)
_KEY_NAMES = (
    r"(?:api|access|secret|private|account|auth|signing|encryption|license|master)[ _-]?key(?:_base)?"
    r"|secret|(?<!page_)(?<!page)(?<!next_)(?<!next)token|credentials?|authorization|cookie|密钥|秘钥|令牌"
)
# Every name holds one of these. Searching for plain words is many times quicker than a pattern that ignores case.
_NAME_HINT = re.compile(
    "pass|pw|pin|cv[vc]|contraseña|senha|пароль|密|口令|パスワード|暗証|비밀"
    "|key|secret|token|credential|authoriz|cookie|秘钥|令牌"
)
_LETTERS_BEFORE_HINT = len("encryption_")
_FIELD = re.compile(rf"(?:(?P<password>{_PASSWORD_NAMES})|{_KEY_NAMES})s?$", re.IGNORECASE)
# A value `below` its name counts only if it has its line to itself, unlike the next field of a form or of YAML.
_NAMED = re.compile(
    rf"""(?:(?P<password>{_PASSWORD_NAMES})|{_KEY_NAMES})
    (?: (?P<below>(?:[ ](?:is|was)|[:：]\*{{0,2}})[ \t]{{0,8}}\r?\n\s{{0,8}}
          (?=[^\s:=]{{1,256}}+[ \t]{{0,8}}(?:[\r\n]|$)))
      | (?P<assigned>[\\"'*`\]]{{0,3}}[ \t]{{0,8}}(?:=>|:=|[:=：])(?!=)\*{{0,2}}[ \t]{{0,8}})
      | (?P<said>(?:[ ](?:for|to|of|on|at)(?:[ ][\w.@'-]{{1,32}}+){{1,4}}?)?
          (?:[ ](?:is|was|to|es|est|ist|lautet|é|will[ ]be|-|—|->|→)|'s)
          (?:[ ](?:now|still|just|actually|set[ ]to))?(?::\s{{0,4}}|[ ]{{1,4}})
        | [ ]?(?:就是|是|为|為|[改设換换][成为為]|设置[成为]|は|는)[:： ]{{0,2}} )
      | [ \t]{{1,4}} | (?<![a-z]) )
    (?: (?P<quote>\\?["'`])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n])){{1,256}}+)(?P=quote)
      | [“‘「](?P<curly>[^\n”’」]{{1,256}}+)[”’」]
      | (?P<bare>[!#-&(-~¡-ӿ][!#-&(-_a-~¡-ӿ]{{0,1023}}+) )""",
    re.VERBOSE | re.IGNORECASE,
)
_PLACEHOLDER = re.compile(
    r"\[(?:credential|card|national_id|phone|redacted)\].*|<.*>?|\$\{.*|\$\(.*|\{.*\}|%\(?\w*\)?s|(?-i:\$[A-Z_]+|\$[a-z_]+)"
    r"|[*x•._-]+|(?:sk-)?(?:your|my)[ _-][a-z _-]*|sk-\.+|true|false|none|null|nil|undefined",
    re.IGNORECASE,
)
_CODE = re.compile(r"\(?[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]+(?:\.[A-Za-z_]+)+|[A-Za-z]+(?:_[A-Za-z]+)+|~?\.{0,2}/[\w./-]+")
_FOLDER = re.compile(r"~?(?:/[\w.-]++){2,}+/?")
_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:[-'/][^\W\d_]+)*")
_CLAUSE_END = re.compile(r"[ \t]*+(?:$|[\r\n.,;!)\"'\u3000-\U0010ffff]|(?:and|but|so|if)\b)")
_NEXT_PARAMETER = re.compile(r"[&;,][A-Za-z_ -]{1,32}=|\\[nr]")
# What people say about a password, and what code declares one as, in the place where its value would stand.
_DESCRIPTION = re.compile(
    r"\w{3,}(?:ed|ing|ble|ly|ary|ive)|wrong|(?:in)?correct|(?:in)?valid|weak|strong|long|short|safe|(?:in)?secure|good|bad|fine"
    r"|okay|empty|blank|lost|gone|stolen|forgotten|reset|set|same|different|new|old|simple|easy|hard|complex|private|optional"
    r"|important|unique|unknown|hidden|broken|here|there|below|above|this|that|what|not|too|very|the|yours|mine|it|out|right"
    r"|str|string|text|bytes|int|bool|boolean|number|any|password|passwd|pwd|pass|value|user|chosen|use|enter|login|log|me|you|them|work",
    re.IGNORECASE,
)


def find_credentials(text: str) -> Iterator[Span]:
    if _LONG_WORD.search(text):
        yield from (match.span() for match in _TOKEN.finditer(text) if not _is_wording(match[0]))
        yield from (match.span() for match in _PRIVATE_KEY.finditer(text))
    lowered = lower_keeping_offsets(text)
    for hint, pattern in _BY_POSITION:
        if hint in lowered:
            yield from (match.span(1) for match in pattern.finditer(text) if not _PLACEHOLDER.fullmatch(match[1]))
    yield from _find_named(text, lowered)


def is_secret_field(field: str, value: str) -> bool:
    """Say whether a JSON field's name shows that its whole value is a credential."""
    named = _FIELD.search(field)
    if not named or not value or _PLACEHOLDER.fullmatch(value[:256]):
        return False
    return bool(named["password"]) or len(value) >= 8


def _next_named(text: str, lowered: str, position: int) -> re.Match[str] | None:
    for hint in _NAME_HINT.finditer(lowered, position):
        for start in range(max(position, hint.start() - _LETTERS_BEFORE_HINT), hint.end()):
            if match := _NAMED.match(text, start):
                return match
        position = hint.end()
    return None


def _find_named(text: str, lowered: str) -> Iterator[Span]:
    position = 0
    while match := _next_named(text, lowered, position):
        group = match.lastgroup or "bare"
        start, value = match.start(group), match[group]
        if group == "bare":
            value = _NEXT_PARAMETER.split(value, maxsplit=1)[0].rstrip(".,;:\\")
            if not any(opener in value for opener in "([{"):
                value = value.rstrip(")]}")
        if _is_secret(value, match):
            position = start + len(value)
            yield start, position
        else:
            position = max(start, match.end() - 64)  # A rejected value may end in a name: `secret:token="..."`.


def _is_secret(value: str, match: re.Match[str]) -> bool:
    """Judge the value that follows a name such as `password` or `api_key`."""
    if len(value) < 3 or _PLACEHOLDER.fullmatch(value):
        return False
    introduced = bool(match["assigned"] or match["said"] or match["below"])
    if not match["password"]:
        is_code = match["bare"] and _CODE.fullmatch(value)
        return len(value) >= (8 if introduced else 20) and " " not in value and not is_code and not _is_wording(value)
    if match["password"].lower() == "pwd" and _FOLDER.fullmatch(value):
        return False
    if not match["bare"]:
        return (introduced or " " not in value) and not value.lower().startswith(match["password"].lower() + " ")
    if (match["assigned"] or match["below"]) and _CODE.fullmatch(value):
        return False
    if match["password"].lower().startswith(("pin", "cv")):
        return value.isdigit() and (introduced or len(value) > 3 or match["password"].lower() != "pin")
    if not introduced:
        return len(value) >= 6 and value[0].isalnum() and any(map(str.isdigit, value)) and not _CODE.fullmatch(value)
    word = value.rstrip("!?")
    if not _PLAIN_WORD.fullmatch(word) or not (word[1:].islower() or word.isupper()):
        return any(map(str.isalnum, value))
    return not _DESCRIPTION.fullmatch(word) and bool(_CLAUSE_END.match(match.string, match.start("bare") + len(word)))


def _is_wording(value: str) -> bool:
    """Tell `sk-learn-model-selection` and `hf_hub_download_with_retry` from random tokens."""
    parts = re.split(r"[-_./:]", value[:200])
    if len(parts) > 2 and all(
        len(part) < 16 and re.fullmatch(r"[A-Za-z]?[a-z]*\d{0,4}|[A-Z]*", part) for part in parts
    ):
        return True
    return bool(re.fullmatch(r"[a-z_.!?-]+|[A-Z_]{1,19}|(?:[A-Z]?[a-z]{2,}+)++[!?]?", value))
