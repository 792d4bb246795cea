# shellcheck shell=bash
# Source this after scripts/tools.sh. It starts the servers that the tests share. Each test has a database of its own in
# one of them, and a test that stops its server starts another.

servers=()

# free_ports COUNT: prints that many different ports on one line.
free_ports() {
  node --input-type=module --eval "import { reservePort } from './loadtest/lib/port.js';
    const ports = await Promise.all(Array.from({ length: $1 }, reservePort));
    console.log(ports.join(' '));"
}

# start_postgres FOLDER PROGRAMS NAME PORT POOLER_PORT: starts a server with a PgBouncer in front, and exports their ports.
start_postgres() {
  local port=$4 pooler_port=$5
  POSTGRES_BIN=$2 scripts/run-postgres "$1" "$port" max_connections=300 wal_level=minimal max_wal_senders=0 \
    max_wal_size=256MB 2>"$1.log" &
  servers+=($!)
  scripts/run-pgbouncer "$1-pooler" "$pooler_port" "$port" &
  servers+=($!)
  export "FANFARE_TEST_$3_PORT=$port" "FANFARE_TEST_$3_POOLER_PORT=$pooler_port"
}

# start_servers FOLDER
start_servers() {
  local ports
  read -ra ports < <(free_ports 5)
  # Under root, PostgreSQL runs as another user.
  chmod go+x "$1"
  mkdir "$1/mongodb"
  mongod --bind_ip 127.0.0.1 --nounixsocket --port "${ports[0]}" --dbpath "$1/mongodb" --wiredTigerCacheSizeGB 1 \
    --syncdelay 0 --setParameter diagnosticDataCollectionEnabled=false >/dev/null &
  servers+=($!)
  export FANFARE_TEST_MONGOD=127.0.0.1:${ports[0]}
  start_postgres "$1/postgres" "$FANFARE_TEST_POSTGRES_BIN" POSTGRES "${ports[1]}" "${ports[2]}"
  start_postgres "$1/newest-postgres" "$FANFARE_TEST_NEWEST_POSTGRES_BIN" NEWEST_POSTGRES "${ports[3]}" "${ports[4]}"
}

stop_servers() {
  kill -KILL "${servers[@]}"
  wait "${servers[@]}" 2>/dev/null || true
}
