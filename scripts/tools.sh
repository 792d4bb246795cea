# shellcheck shell=bash
# Source this from the repository's root. It installs what is missing of the tools that the tests and the load tests
# use, and puts them on PATH. System packages come from Debian, the rest from conda-forge, npm and PyPI.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/fanfare-tools

need_debian() {
  local package missing=() root=()
  for package in "$@"; do
    dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || {
    echo "This is not Debian, so install the equivalents of these yourself: ${missing[*]}" >&2
    return 0
  }
  ((EUID == 0)) || root=(sudo)
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# need_conda ENVIRONMENT PROGRAM PACKAGE...: makes the environment unless it has the program.
need_conda() {
  local prefix=$tools/$1 program=$2
  shift 2
  if [[ ! -x $prefix/bin/$program ]]; then
    command -v micromamba >/dev/null || {
      echo "micromamba is needed to install $*; see the installation page of Mamba's documentation" >&2
      return 1
    }
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
  fi
  export PATH=$prefix/bin:$PATH
}

# Hypothesis is pinned too, since its version decides which requests a seed gives.
need_python_tools() {
  local venv=$tools/python packages=(schemathesis==4.32.5 hypothesis==6.177.3 ruff==0.17.8)
  packages+=(kubernetes-validate==1.37.0 PyJWT==2.10.1)
  if [[ $(cat "$venv/installed" 2>/dev/null) != "${packages[*]}" ]]; then
    need_debian python3-venv
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}"
    echo "${packages[*]}" >"$venv/installed"
  fi
  export PATH=$PATH:$venv/bin
}

need_npm() {
  [[ $1/node_modules/.package-lock.json -nt $1/package-lock.json ]] || npm ci --prefix "$1" --no-audit --no-fund
}

need_build_tools() {
  need_debian build-essential pkg-config libssl-dev
}

# Debian's PostgreSQL is the oldest that Fanfare supports, and conda-forge's is the newest.
need_postgres() {
  need_debian postgresql-15 pgbouncer
  # Only its folder is noted, since its programs would hide Debian's. Under root it runs as another user, who cannot
  # read root's home.
  local tools=$tools
  ((EUID != 0)) || tools=/var/cache/fanfare-tools
  (need_conda postgres postgres postgresql=18)
  export FANFARE_TEST_POSTGRES_BIN=${FANFARE_TEST_POSTGRES_BIN:-/usr/lib/postgresql/15/bin}
  export FANFARE_TEST_NEWEST_POSTGRES_BIN=${FANFARE_TEST_NEWEST_POSTGRES_BIN:-$tools/postgres/bin}
  export PATH=$PATH:/usr/sbin
}

need_common() {
  need_build_tools
  need_debian curl jq procps util-linux
  need_conda conda k6 mongodb=8.0 k6 nodejs=24 docker-compose
  need_postgres
  need_npm .
}

need_test_tools() {
  need_debian curl jq procps util-linux python3-venv sqlite3 prometheus chromium firefox-esr fonts-dejavu-core
  need_common
  need_conda helm helm kubernetes-helm
  need_npm tests/e2e/typescript-client
  need_npm sdk
  need_python_tools
}

# Runs its arguments as commands at the same time, and fails if any of them does.
side_by_side() {
  local command job jobs=() status=0
  for command in "$@"; do
    eval "$command" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do
    wait "$job" || status=$?
  done
  return "$status"
}
