x-app: &app
  build:
    context: ../..
    dockerfile: examples/support_desk/Dockerfile
  environment:
    STORE_URL: postgresql://desk:${POSTGRES_PASSWORD:?}@postgres/desk
    SHOP_URL: http://shop:8001
    JWT_SECRET: ${JWT_SECRET:?}
    OPENAI_API_KEY: ${OPENAI_API_KEY:?}
  depends_on:
    postgres:
      condition: service_healthy
  init: true
  restart: unless-stopped
  # Longer than runs get to finish and be saved.
  stop_grace_period: 40s

services:
  server:
    <<: *app
    ports: ["8000:8000"]
    ulimits:
      nofile: 16384
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/ready')"]
      interval: 10s
      start_period: 20s

  worker:
    <<: *app
    command: [agency-swarm, worker, "app.py:agency"]
    volumes: ["reports:/home/app/reports"]
    deploy:
      replicas: 2

  shop:
    <<: *app
    command: [uvicorn, "shop:app", --host, 0.0.0.0, --port, "8001"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: desk
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, desk]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  reports:
