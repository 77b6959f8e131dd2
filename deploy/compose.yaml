# Two replicas behind nginx, on PostgreSQL. See docs/operations.md.

services:
  affineur:
    build: ..
    deploy:
      replicas: 2
    environment:
      AFFINEUR_API_KEY: ${AFFINEUR_API_KEY:?make one with openssl rand -hex 24}
      # Keys with fewer rights. An empty one counts as not given, and opens nothing.
      AFFINEUR_CLASSIFY_KEY: ${AFFINEUR_CLASSIFY_KEY:-}
      AFFINEUR_ANNOTATE_KEY: ${AFFINEUR_ANNOTATE_KEY:-}
      AFFINEUR_ADMIN_KEY: ${AFFINEUR_ADMIN_KEY:-}
      AFFINEUR_COLLECT: ${AFFINEUR_COLLECT:-false}
      AFFINEUR_BUNDLE: /models/${BUNDLE:-bundle}
      AFFINEUR_DB: postgresql://affineur:${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}@postgres/affineur
    volumes:
      # The folder above the bundle: a mount of the bundle itself would not see it replaced by a rename.
      - ${MODELS:?the absolute path of the folder that holds the bundle}:/models:ro
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 40s
    restart: unless-stopped

  nginx:
    image: nginx:stable
    ports:
      - 127.0.0.1:8000:8080
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      affineur:
        condition: service_healthy
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: affineur
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - queue:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, affineur]
      interval: 5s
    restart: unless-stopped

volumes:
  queue:
