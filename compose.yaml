# memsvc on PostgreSQL, with a Chroma server for large histories. See docs/operations.md.
services:
  memsvc:
    build: .
    ports: ["127.0.0.1:8000:8000"]
    environment:
      MEMSVC_DATABASE_URL: postgresql://memsvc@postgres/memsvc
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
      MEMSVC_CHROMA_URL: http://chroma:8000
    volumes: ["data:/data", "models:/models"]
    depends_on:
      postgres: { condition: service_healthy }
    stop_grace_period: 45s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: memsvc
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=memsvc"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  chroma:
    image: chromadb/chroma:1.5.9
    volumes: ["chroma:/data"]
    restart: unless-stopped

volumes:
  data:
  models:
  postgres:
  chroma:
