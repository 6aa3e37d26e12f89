"""What a project wants remembered: topics, tags, language. Set for the server, and in YAML for each project."""

from functools import lru_cache
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from memobase.errors import Invalid, field_errors
from memobase.text import any_case

MAX_LENGTH = 65_535


class WrongShape(Invalid):
    """The document is not a mapping, or a topic has an unknown key. /api/v1 has another number for these."""


def slot_name(name: str) -> str:
    return "_".join(name.lower().split())


def _named(name: str) -> str:
    if not name.strip():
        raise ValueError("a name cannot be blank")
    return slot_name(name)


def _known_language(value: Any) -> Any:
    return any_case(value) if any_case(value) in ("en", "zh") else None


Name = Annotated[str, AfterValidator(_named)]


class Label(BaseModel):
    """An event tag or a sub-topic. A bare name is enough."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Name
    description: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Label) else {"name": value}


class SubTopic(Label):
    update_description: str | None = None
    validate_value: bool | None = None


class Topic(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    topic: Name
    description: str | None = None
    sub_topics: list[SubTopic]


class ProfileConfig(BaseModel):
    """None means that the key is left to the server's setting."""

    language: Annotated[Literal["en", "zh"] | None, BeforeValidator(_known_language)] = None
    overwrite_user_profiles: list[Topic] | None = None
    additional_user_profiles: list[Topic] | None = None
    profile_strict_mode: bool | None = None
    profile_validate_mode: bool | None = None
    event_theme_requirement: str | None = None
    event_tags: list[Label] | None = None


def _line_of(node: yaml.Node | None, path: tuple[int | str, ...]) -> int:
    for step in path:
        if isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == step), node)
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
    return node.start_mark.line + 1 if node else 1


@lru_cache(maxsize=256)
def parse(text: str) -> ProfileConfig:
    """Read a project's YAML, or say which line is wrong."""
    if len(text) > MAX_LENGTH:
        raise Invalid(f"The profile config is longer than {MAX_LENGTH:,} characters.")
    try:
        document = yaml.safe_load(text)
        return ProfileConfig.model_validate({} if document is None else document)
    except ValidationError as error:
        line = _line_of(yaml.compose(text, yaml.SafeLoader), error.errors()[0]["loc"])
        first = field_errors(error)[0]
        kind = (
            WrongShape if not first["field"] or any(e["type"] == "extra_forbidden" for e in error.errors()) else Invalid
        )
        raise kind(f"Profile config, line {line}: {first['field'] or 'the document'}: {first['message']}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Invalid(f"Profile config, line {line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Invalid(f"The profile config is not valid YAML: {error}") from None
