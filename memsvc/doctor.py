"""Checks of an installation. Each fault comes with its remedy."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from typing import Literal

import httpx
from pydantic import SecretStr
from sqlalchemy import exc, func, select

from memsvc import clock
from memsvc.erasure.log import log_path, read_log
from memsvc.erasure.retention.schedule import Schedule
from memsvc.errors import MemsvcError
from memsvc.memory import Memory
from memsvc.schema import Model
from memsvc.settings import Settings
from memsvc.store.engines import Sqlite
from memsvc.store.tables.system import leases
from memsvc.store.tables.tenants import apps, users

_LOW_DISK_BYTES, _FULL_DISK_BYTES = 10**9, 10**8
_LONGEST_RETENTION_GAP = timedelta(hours=26)
_TIMEOUT_SECONDS = 10
_START_A_SERVER = "Start `memsvc serve` or `memsvc worker` with these settings."
_RESTORE = "Stop the servers, and run `memsvc restore BACKUP --replace`."


class Check(Model):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str | None = None


def _check(name: str, detail: str, *, failed: object = None, warning: object = None) -> Check:
    """`failed` or `warning` is the remedy where that applies, and otherwise false."""
    status = "failed" if failed else "warning" if warning else "ok"
    return Check(name=name, status=status, detail=detail, remedy=failed or warning or None)


def diagnose(settings: Settings) -> Iterator[Check]:
    try:
        with closing(Memory(settings)) as memory:
            yield _store(memory)
            yield (model := _model(memory))
            if model.status == "ok":
                yield _backlog(memory)
            yield _scrubbing(memory)
            yield _retention(memory)
    except MemsvcError as error:
        yield _check("store", "It cannot be opened.", failed=str(error))
    except (exc.DBAPIError, OSError) as error:
        reason = str(getattr(error, "orig", error)).partition("\n")[0]
        remedy = "Check MEMSVC_DATA_DIR and MEMSVC_DATABASE_URL, and that the database is up."
        yield _check("store", reason, failed=remedy)
    yield _erasure_log(settings)
    yield _disk(settings)
    yield from _upstreams(settings)


def _store(memory: Memory) -> Check:
    backend = memory.database.backend
    with backend.snapshot() as connection:
        if isinstance(backend, Sqlite):
            verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
            if verdict != "ok":
                return _check("store", f"{backend.path} is damaged.", failed=_RESTORE)
        count = connection.scalar(select(func.count()).select_from(users))
    place = backend.path if isinstance(backend, Sqlite) else backend.engine.url.set(query={})
    return _check("store", f"{place} is up to date. Users: {count:,}.")


def _model(memory: Memory) -> Check:
    encoder = memory.embeddings.encoder
    try:
        encoder.encode_query("ready")
    except (MemsvcError, OSError) as error:
        remedy = (
            "Check MEMSVC_EMBEDDING_MODEL, and that MEMSVC_MODEL_DIR can be written. "
            "The first use of a model needs huggingface.co."
        )
        return _check("model", str(error), failed=remedy)
    return _check("model", f"{encoder.name} gives {encoder.dimensions} dimensions.")


def _backlog(memory: Memory) -> Check:
    count = memory.embeddings.backlog()
    with memory.database.backend.snapshot() as connection:
        at_work = connection.scalar(select(func.count()).where(leases.c.expires_at > clock.now()))
    detail = f"Chunks that await a vector: {count:,}."
    return _check("backlog", detail, warning=count and not at_work and _START_A_SERVER)


def _scrubbing(memory: Memory) -> Check:
    oldest = memory.erasures.scrubber.oldest_pending()
    if oldest is None:
        return _check("scrubbing", "Every erasure is scrubbed.")
    seconds = (clock.now() - oldest).total_seconds()
    return _check(
        "scrubbing",
        f"An erasure has awaited its scrub for {seconds:,.0f} seconds.",
        failed=seconds > memory.settings.scrub_deadline_seconds
        and f"{_START_A_SERVER} If one runs, `memsvc retention` scrubs now or says what is wrong.",
    )


def _retention(memory: Memory) -> Check:
    with memory.database.backend.snapshot() as connection:
        periods = [policy.get("retention") for policy in connection.scalars(select(apps.c.policy))]
        periods += connection.scalars(select(users.c.retention).distinct())
    expires = memory.settings.retention_days or any(
        each.get("message_days") or each.get("inactive_days") for each in periods if each
    )
    last_run = Schedule(memory.database).last_run()
    detail = f"It last ran at {last_run:%Y-%m-%d %H:%M} UTC." if last_run else "It has never run."
    if not expires:
        return _check("retention", f"No period is set. {detail}")
    remedy = "Run `memsvc retention`. Keep a server running at MEMSVC_RETENTION_HOUR, or use cron."
    is_late = last_run and clock.now() - last_run > _LONGEST_RETENTION_GAP
    return _check("retention", detail, failed=is_late and remedy, warning=not last_run and remedy)


def _erasure_log(settings: Settings) -> Check:
    path = log_path(settings)
    if not os.access(next(filter(os.path.exists, [path, *path.parents])), os.W_OK):
        return _check("erasure log", f"{path} cannot be written.", failed="Check its permissions.")
    if damaged := read_log(path).damaged:
        remedy = "Rename the log and take a new backup. Keep the old log for the older backups."
        return _check("erasure log", damaged[0], failed=remedy)
    return _check("erasure log", f"{path} is sound.")


def _disk(settings: Settings) -> Check:
    folder = next(filter(os.path.exists, [settings.data_dir, *settings.data_dir.parents]))
    free = shutil.disk_usage(folder).free
    remedy = "Free some space, or move MEMSVC_DATA_DIR. On a full disk, writes get 503."
    return _check(
        "disk",
        f"{free / 1e9:,.1f} GB are free in {folder}.",
        failed=free < _FULL_DISK_BYTES and remedy,
        warning=free < _LOW_DISK_BYTES and remedy,
    )


def _upstreams(settings: Settings) -> Iterator[Check]:
    """Those that the settings name. No message is sent, and no call costs money."""
    if url := settings.openai_url:
        yield _ask("MEMSVC_OPENAI_URL", url, "models", _key_headers(settings.openai_key))
    if url := settings.anthropic_url:
        headers = _key_headers(key := settings.anthropic_key) | {"anthropic-version": "2023-06-01"}
        headers |= {"x-api-key": key.get_secret_value()} if key else {}
        yield _ask("MEMSVC_ANTHROPIC_URL", url, "v1/models", headers)
    if host := settings.chroma_url:
        headers = {name: each.get_secret_value() for name, each in settings.chroma_headers.items()}
        base = host if "://" in host else f"http://{host}"
        yield _ask("MEMSVC_CHROMA_URL", base, "api/v2/heartbeat", headers)
    if url := settings.summary_url:
        yield _ask("MEMSVC_SUMMARY_URL", url, "models", _key_headers(settings.summary_key))
    elif settings.summary_model:
        yield _claude("MEMSVC_SUMMARY_MODEL", settings.summary_model)
    if settings.count_model:
        yield _claude("MEMSVC_COUNT_MODEL", settings.count_model)


def _key_headers(key: SecretStr | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key.get_secret_value()}"} if key else {}


def _ask(setting: str, base: object, path: str, headers: dict[str, str]) -> Check:
    url, remedy = httpx.URL(str(base)), f"Check {setting} and its key, and that the server is up."
    url = url.copy_with(path=f"{url.path.rstrip('/')}/{path}")
    try:
        response = httpx.get(url, headers=headers, timeout=_TIMEOUT_SECONDS)
    except httpx.HTTPError as error:
        return _check("upstream", f"{url.host} gave {type(error).__name__}.", failed=remedy)
    detail = f"{url.host} answers {url.path} with {response.status_code}."
    return _check("upstream", detail, failed=not response.is_success and remedy)


def _claude(setting: str, model: str) -> Check:
    import anthropic

    try:
        anthropic.Anthropic(max_retries=0, timeout=_TIMEOUT_SECONDS).models.retrieve(model)
    # The SDK raises TypeError when it has no key.
    except (anthropic.AnthropicError, TypeError) as error:
        remedy = f"Check {setting}, ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL."
        return _check("upstream", f"{model} gave {type(error).__name__}.", failed=remedy)
    return _check("upstream", f"{model} is available.")
