# Fanfare on a MongoDB replica set, sending to the sandbox, with Prometheus and Grafana. See docs/containers.md.
name: fanfare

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

x-mongo: &mongo
  image: &mongo-image mongo:8.0.17
  restart: unless-stopped
  # Each of the three would otherwise take half of the machine's memory.
  command: [mongod, --replSet=fanfare, --bind_ip_all, --wiredTigerCacheSizeGB=0.5, --quiet]
  environment:
    # The image sets 0, with which MongoDB 8.0's allocator uses rseq in a way that crashes on Linux 6.19 and some later.
    GLIBC_TUNABLES: glibc.pthread.rseq=1
  # A member spends 15 s quiescing before it stops.
  stop_grace_period: 40s
  healthcheck:
    <<: *check
    # Only that it listens: no member is more than that until mongo-init, which waits for this, has run.
    test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/27017"]

services:
  fanfare:
    <<: *fanfare-image
    command: [serve]
    environment:
      FANFARE_LISTEN: 0.0.0.0:8080
      FANFARE_STORE: mongodb://mongo1:27017,mongo2:27017,mongo3:27017/fanfare?replicaSet=fanfare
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
      mongo-init: { condition: service_completed_successfully }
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

  mongo1:
    <<: *mongo
    volumes: ["mongo1:/data/db"]

  mongo2:
    <<: *mongo
    volumes: ["mongo2:/data/db"]

  mongo3:
    <<: *mongo
    volumes: ["mongo3:/data/db"]

  # Ends once there is a primary. On later starts the set exists, and initiating it again is refused harmlessly.
  mongo-init:
    image: *mongo-image
    entrypoint: [mongosh, --quiet, "mongodb://mongo1:27017/?directConnection=true", --eval]
    command:
      - |
        disableTelemetry();
        const members = ["mongo1:27017", "mongo2:27017", "mongo3:27017"].map((host, _id) => ({ _id, host }));
        for (let tries = 0; tries < 120; tries++) {
          try {
            if (db.hello().primary) quit(0);
            rs.initiate({ _id: "fanfare", members });
          } catch (error) {
            print("waiting for a primary: " + error.message);
          }
          sleep(1000);
        }
        quit(1);
    depends_on:
      mongo1: { condition: service_healthy }
      mongo2: { condition: service_healthy }
      mongo3: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes: ["./grafana/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fanfare.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on:
      prometheus: { condition: service_healthy }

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
  mongo1:
  mongo2:
  mongo3:
  prometheus:
  grafana:
