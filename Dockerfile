FROM python:3.11-slim

WORKDIR /app
COPY pyproject.toml README.md ./
COPY scripts/setup scripts/setup
COPY migrations migrations
COPY memsvc memsvc
RUN PIP_NO_CACHE_DIR=1 scripts/setup \
    && useradd --create-home memsvc \
    && install --directory --owner memsvc /data /models

USER memsvc
ENV PATH=/app/.venv/bin:$PATH MEMSVC_DATA_DIR=/data MEMSVC_MODEL_DIR=/models HF_HOME=/models/hub
VOLUME /data /models
EXPOSE 8000
HEALTHCHECK --start-period=10m CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/readyz').raise_for_status()"]
ENTRYPOINT ["memsvc"]
CMD ["serve", "--host", "0.0.0.0"]
