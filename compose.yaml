# A coordinator, its PostgreSQL and one volunteer. docs/volunteering.md has the steps.
x-potluck: &potluck
  image: potluck
  build:
    context: .
    dockerfile: Containerfile
  platform: linux/amd64
  restart: unless-stopped
  group_add: ["${DOCKER_GID:?set it to the output of stat -c %g /var/run/docker.sock}"]
  logging:
    options:
      max-size: 10m

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: potluck
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to letters and digits}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, potluck]
      interval: 3s
      start_period: 2m

  coordinator:
    <<: *potluck
    command: [server, run, --host, 0.0.0.0]
    environment:
      POTLUCK_DATABASE: postgresql+psycopg://potluck:${POSTGRES_PASSWORD}@database/potluck
    ports: ["127.0.0.1:8642:8642"]
    volumes:
      - coordinator:/var/lib/potluck
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    networks: [default, database]
    depends_on:
      database:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8642/healthz')"]
      interval: 10s

  volunteer:
    <<: *potluck
    environment:
      - POTLUCK_SERVER=http://coordinator:8642
      - POTLUCK_TOKEN
      - POTLUCK_PROVIDER
      - POTLUCK_MODEL
      - POTLUCK_BASE_URL
      - POTLUCK_API_KEY
      - POTLUCK_DAILY_USD
      - POTLUCK_MONTHLY_USD
      - POTLUCK_UNIT_USD
    volumes:
      - volunteer:/var/lib/potluck
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    depends_on:
      coordinator:
        condition: service_healthy

networks:
  database:
    internal: true

volumes:
  database:
  coordinator:
  volunteer:
