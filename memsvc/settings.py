"""MEMSVC_* variables. docs/settings.md explains each."""

from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_cache_path, user_data_path
from pydantic import AfterValidator, Field, HttpUrl, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from memsvc.schema import Days

Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMSVC_", env_ignore_empty=True)

    # Not relative to the working directory: cron must find the store that the server uses.
    data_dir: Location = Field(default_factory=lambda: user_data_path("memsvc"))
    database_url: SecretStr | None = None

    api_key: SecretStr | None = None
    admin_key: SecretStr | None = None
    requests_per_second: int = Field(default=1_000, ge=1)
    cors_origins: list[str] = []

    embedding_model: str = "ibm-granite/granite-embedding-97m-multilingual-r2"
    rerank_model: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    model_dir: Location = Field(default_factory=lambda: user_cache_path("memsvc"))
    device: str = "cpu"
    index_cache_mb: int = Field(default=256, ge=1)
    chroma_min_chunks: int = Field(default=250_000, ge=0)
    chroma_url: str | None = None
    chroma_headers: dict[str, SecretStr] = {}

    openai_url: HttpUrl | None = None
    openai_key: SecretStr | None = None
    anthropic_url: HttpUrl | None = None
    anthropic_key: SecretStr | None = None
    gateway_timeout_seconds: float = Field(default=600, gt=0)

    summary_model: str | None = None
    summary_url: HttpUrl | None = None
    summary_key: SecretStr | None = None
    summary_input_tokens: int | None = Field(default=None, ge=2_000)
    count_model: str | None = None

    retention_days: Days | None = None
    retention_hour: Annotated[int, Field(ge=0, le=23)] | Literal["off"] = 3
    erasure_log: Location | None = None
    scrub_deadline_seconds: int = Field(default=3_600, ge=1)

    log_level: Literal["debug", "info", "warning", "error"] = "info"
