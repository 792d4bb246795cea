# Fanfare on PostgreSQL, sending to the sandbox. See docs/containers.md.
name: fanfare-postgres

x-api-key: &api-key ${FANFARE_API_KEY:-local-key}

x-check: &check
  interval: 5s
  timeout: 3s
  start_period: 60s

x-fanfare-image: &fanfare-image
  build: .
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  fanfare:
    <<: *fanfare-image
    command: [serve]
    environment:
      FANFARE_LISTEN: 0.0.0.0:8080
      # Fanfare creates the schema `fanfare` and keeps to it, so the database can be your application's too.
      FANFARE_STORE: postgres://shop:local-password@postgres:5432/shop
      FANFARE_API_KEY: *api-key
      # An import over 4 MiB waits in a temporary file. A volume keeps that on disk, where a tmpfs would take memory.
      TMPDIR: /spool
      # These two let k6's hanging tokens end quickly. Real providers need the defaults.
      FANFARE_RETRY__ATTEMPTS: ${FANFARE_RETRY__ATTEMPTS:-1}
      FANFARE_SEND__TIMEOUT: 3s
      # The rest is what the sandbox prints.
      FANFARE_CA_FILE: /data/ca.pem
      FANFARE_FCM__CREDENTIALS: /data/service-account.json
      FANFARE_FCM__URL: https://sandbox:9442
      FANFARE_APNS__KEY_FILE: /data/apns.p8
      FANFARE_APNS__KEY_ID: SANDBOXKEY
      FANFARE_APNS__TEAM_ID: SANDBOXTEA
      FANFARE_APNS__TOPIC: com.example.fanfare
      FANFARE_APNS__URL: https://sandbox:9443
      FANFARE_APNS__SANDBOX_URL: https://sandbox:9443/development
      FANFARE_WEBPUSH__EXTRA_HOSTS: sandbox:9444,sandbox:9445,sandbox:9446
      FANFARE_WEBPUSH__SUBJECT: mailto:sandbox@example.com
    volumes: ["sandbox:/data:ro", "spool:/spool"]
    ports: ["127.0.0.1:8080:8080"]
    # Above send.timeout + 5 s, also at the default timeout. A kill before that repeats the calls in flight.
    stop_grace_period: 20s
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, "http://127.0.0.1:8080/readyz"]
    depends_on:
      postgres: { condition: service_healthy }
      sandbox: { condition: service_healthy }

  sandbox:
    <<: *fanfare-image
    command: [sandbox, --bind, 0.0.0.0, --host, sandbox, --port, "9440", --dir, /data]
    volumes: ["sandbox:/data"]
    ports: ["127.0.0.1:9440:9440"]
    healthcheck:
      <<: *check
      # It answers only once the certificate and the keys are written.
      test: [CMD, curl, -fsS, "http://127.0.0.1:9440/counts"]

  postgres:
    image: postgres:18.6
    restart: unless-stopped
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: local-password
      POSTGRES_DB: shop
    # From version 18, the image keeps its data in a folder for each version under this path.
    volumes: ["postgres:/var/lib/postgresql"]
    # A stop writes a checkpoint, which may take longer than Docker's default of 10 s.
    stop_grace_period: 40s
    healthcheck:
      <<: *check
      # The first start sets the database up with a temporary server. That has no TCP port, so it cannot pass this.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=shop, --dbname=shop]

  k6:
    image: grafana/k6:1.2.3
    profiles: [k6]
    working_dir: /scripts
    command: [run, fake-tokens.js]
    environment:
      FANFARE_URL: http://fanfare:8080
      FANFARE_API_KEY: *api-key
      K6_NO_USAGE_REPORT: "true"
    volumes: ["./loadtest/k6:/scripts:ro"]
    depends_on:
      fanfare: { condition: service_healthy }

volumes:
  sandbox:
  spool:
  postgres:
