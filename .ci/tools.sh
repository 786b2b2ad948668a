# shellcheck shell=bash
# Installs what the stages of `.ci/run` need, unless it is there.

cache=${KMETA_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kmeta}

# Takes COMMAND=DEBIAN_PACKAGE pairs.
need() {
  local missing=() sudo=()
  for pair; do
    command -v "${pair%%=*}" >/dev/null || missing+=("${pair#*=}")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
}

need_rust_linters() {
  local probe='cargo fmt --version && cargo clippy --version'
  if ! sh -c "$probe" && ! rustup component add rustfmt clippy; then
    [[ -d $cache/rust ]] || micromamba create -y -p "$cache/rust" -c conda-forge rust
    export PATH=$cache/rust/bin:$PATH
  fi
}

# Debian's is too old for franz-go.
need_go() {
  if ! command -v go >/dev/null; then
    [[ -d $cache/go ]] || micromamba create -y -p "$cache/go" -c conda-forge 'go-nocgo>=1.26'
    export PATH=$cache/go/bin:$PATH
  fi
}

need_zookeeper() {
  need_java
  need kcat=kcat ps=procps
  [[ -f /usr/share/java/zookeeper.jar ]] || need zookeeper-jar=zookeeper
}

need_java() {
  need javac=default-jdk-headless mvn=maven
}

# cargo-public-api links libcurl.
need_openssl_headers() {
  need pkg-config=pkg-config
  pkg-config --exists openssl || need libssl=libssl-dev
}

need_python_tools() {
  need python3=python3
  if [[ ! -x $cache/python/bin/mypy ]]; then
    python3 -c 'import ensurepip' || need venv=python3-venv
    python3 -m venv "$cache/python"
    "$cache/python/bin/pip" install --quiet ruff mypy
  fi
}

# Takes CRATE@VERSION. The tools that read rustdoc's JSON may need a newer version for a newer Rust.
need_cargo_tool() {
  local root=$cache/${1/@/-}
  if [[ ! -x $root/bin/${1%@*} ]]; then
    # Optimizing their dependencies takes far longer than it saves.
    CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 cargo install --locked --debug --root "$root" \
      --config 'profile.dev.package."*".opt-level=0' "$1"
  fi
  export PATH=$root/bin:$PATH
}
