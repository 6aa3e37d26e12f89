"""Every setting, with its default. `MEMOBASE_*` variables win over `.env`, which wins over `config.yaml`."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import platformdirs
import yaml
from dotenv import load_dotenv
from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    YamlConfigSettingsSource,
)

from memobase.errors import SetupError, describe
from memobase.profile_config import ProfileConfig
from memobase.text import TimeZoneName, any_case

# Variables of the original Memobase server that have no meaning here.
MEANINGLESS_VARIABLES = ("REDIS_URL", "PROJECT_ID", "ADMIN_URL", "ADMIN_TOKEN", "POD_IP")
# Read where they are used, before or beside this module.
ENVIRONMENT_ONLY = ("secret_key", "bind_host", "programs_dir", "conda_channel")


def _unprefixed(name: str) -> Any:
    """A setting whose usual variable has no `MEMOBASE_` prefix."""
    return AliasChoices(f"memobase_{name}", name)


def _http_url(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return url


def _origin(url: str) -> str:
    parts = urlsplit(url)
    if not parts.hostname or parts.path.strip("/") or parts.query:
        raise ValueError("must be a scheme and a host with no path, such as https://memory.example.com")
    return f"{parts.scheme}://{parts.netloc.lower()}"


def _postgres_url(url: str) -> str:
    """SQLAlchemy's spelling, `postgresql+psycopg2://`, is taken too."""
    scheme, _, rest = url.strip().partition("://")
    if scheme.partition("+")[0] not in ("postgres", "postgresql"):
        raise ValueError("must look like postgresql://user:password@host:5432/name")
    return f"postgresql://{rest}"


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


HttpUrl = Annotated[str, AfterValidator(_http_url)]
PostgresUrl = Annotated[str, AfterValidator(_postgres_url)]
CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class Config(BaseSettings, ProfileConfig):
    model_config = SettingsConfigDict(
        env_prefix="MEMOBASE_",
        env_ignore_empty=True,
        env_parse_none_str="null",
        extra="ignore",
        coerce_numbers_to_str=True,
        yaml_file="config.yaml",
        yaml_file_encoding="utf-8-sig",
    )

    data_dir: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = platformdirs.user_data_path(
        "memobase"
    )
    database_url: PostgresUrl | None = Field(None, validation_alias=_unprefixed("database_url"))
    access_token: str | None = Field(None, validation_alias=_unprefixed("access_token"))
    admin_password: str | None = None
    use_timezone: TimeZoneName | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["plain", "json"] = Field("plain", validation_alias=_unprefixed("log_format"))
    log_requests: bool = False

    public_url: Annotated[HttpUrl, AfterValidator(_origin)] | None = None
    allowed_hosts: CommaList = []
    use_cors: bool = Field(False, validation_alias=_unprefixed("use_cors"))
    api_hosts: CommaList = Field([], validation_alias=_unprefixed("api_hosts"))

    # Whether calls to the model and the embedder obey HTTP_PROXY and its kin, which are often set for other programs.
    use_proxy_variables: bool = False

    llm_api_key: str | None = None
    llm_base_url: HttpUrl | None = None
    llm_openai_default_query: dict[str, str] | None = None
    llm_openai_default_header: dict[str, str] | None = None
    best_llm_model: str = "gpt-4o-mini"
    summary_llm_model: str | None = None
    thinking_llm_model: str = "o4-mini"
    system_prompt: str | None = None
    # The wait for an answer starts here, and grows to the next setting for a model that proves slow.
    llm_first_timeout: PositiveFloat = 60
    # A local model on a CPU can need ten minutes for a full batch.
    llm_timeout: PositiveFloat = 900
    # Flushes that one worker process runs at once.
    llm_concurrency: PositiveInt = 16

    enable_event_embedding: bool = True
    # Unset means local, unless another embedding setting points to OpenAI.
    embedding_provider: Literal["local", "openai", "jina", "ollama", "lmstudio"] | None = None
    embedding_model: str | None = None
    embedding_api_key: str | None = None
    embedding_base_url: HttpUrl | None = None
    embedding_dim: Annotated[int, Field(ge=1, le=16_000)] | None = None
    # Whether searches use the cross-encoder when they do not say.
    rerank: bool = False
    rerank_model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    # For each process's copies of search indexes. 100,000 messages take about 70.
    search_cache_megabytes: PositiveInt = 512

    max_chat_blob_buffer_token_size: PositiveInt = 1024
    max_chat_blob_buffer_process_token_size: Annotated[int, Field(ge=256)] = 16_384
    buffer_flush_interval: PositiveFloat = 600
    persistent_chat_blobs: bool = True
    max_profile_subtopics: PositiveInt = 15
    max_pre_profile_token_size: PositiveInt = 128
    # Seconds from a change of memories to a look at scenes, persona and slots, so that a burst is one call.
    layers_delay: PositiveFloat = 5
    max_scenes: Annotated[int, Field(ge=1, le=200)] = 30
    grounding_check: bool = True
    # How long the work of a dead process waits before another takes it over.
    lease_seconds: PositiveFloat = 30

    # Model tokens a month for projects on each plan that have no quota of their own. Negative means unlimited.
    usage_token_limit_active: int = Field(-1, validation_alias=_unprefixed("usage_token_limit_active"))
    usage_token_limit_pro: int = Field(-1, validation_alias=_unprefixed("usage_token_limit_pro"))
    usage_token_limit_ultra: int = Field(-1, validation_alias=_unprefixed("usage_token_limit_ultra"))

    # How long a webhook's receiver has to answer.
    webhook_timeout: PositiveFloat = 15

    # Sockets and long polls that each web process holds. One client token may have a quarter of them.
    max_followers: Annotated[int, Field(ge=4)] = 10_000
    # A quiet socket hears from us this often. One that takes nothing from us for twice as long is dropped.
    heartbeat_seconds: PositiveFloat = 15

    # Requests a minute that each web process takes from one project key, and from one client token.
    key_rate_limit: PositiveInt = 120_000
    token_rate_limit: PositiveInt = 30_000

    # Above `_unquoted`, so that it runs after it.
    _in_any_case = field_validator("log_level", "log_format", "embedding_provider", mode="before")(any_case)

    @field_validator("*", mode="before")
    @classmethod
    def _unquoted(cls, value: Any, info: ValidationInfo) -> Any:
        """Memobase tries a `MEMOBASE_*` variable as JSON first, so text may come in JSON's quotes."""
        if isinstance(value, str) and value[:1] == '"' and value == os.getenv(f"MEMOBASE_{info.field_name}".upper()):
            with suppress(ValueError):
                return json.loads(value)
        return value

    @property
    def has_llm(self) -> bool:
        return bool(self.llm_api_key or self.llm_base_url)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, YamlConfigSettingsSource(settings_cls)


def ignored_settings() -> list[str]:
    """Names that were set and have no effect, misspelt ones included."""
    unknown_keys = [str(key) for key in YamlConfigSettingsSource(Config).yaml_data if key not in Config.model_fields]
    known = {f"MEMOBASE_{key.upper()}" for key in (*Config.model_fields, *ENVIRONMENT_ONLY)}
    unknown_variables = [name for name in os.environ if name.startswith("MEMOBASE_") and name.upper() not in known]
    return unknown_keys + unknown_variables + [name for name in MEANINGLESS_VARIABLES if name in os.environ]


def _load() -> Config:
    try:
        load_dotenv(".env", encoding="utf-8-sig")
        return Config()
    except ValidationError as error:
        raise SetupError(f"Bad setting: {describe(error)}") from None
    except SettingsError as error:
        raise SetupError(f"Bad setting: {error}: it must be JSON.") from None
    except yaml.YAMLError as error:
        raise SetupError(f"config.yaml is not valid YAML: {error}") from None
    except OSError as error:
        raise SetupError(f"{error.filename} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError("config.yaml and .env must be saved as UTF-8.") from None
    except (TypeError, ValueError, AttributeError):
        raise SetupError("config.yaml must hold lines of `key: value`.") from None


config = _load()
