# Settings and functions that the scripts in .ci share. They source this file.

# A test whose tool is missing then fails, where it would otherwise be skipped.
export CI=true

apt_install() {
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" > /dev/null
}

# Installs a C compiler, git, and Python with venv, if any is missing. Some tests use the system's own Python.
install_build_tools() {
  if ! { command -v cc && command -v git && test -x /usr/bin/python3 && python3 -c 'import ensurepip'; } &> /dev/null; then
    apt_install build-essential git python3-venv
  fi
}

# Lints every target. Arguments go to cargo.
clippy() {
  cargo clippy --locked --all-targets "$@" -- -D warnings
  # `--all-targets` leaves out the soak, because Cargo.toml gives it `test = false`.
  cargo clippy --locked --test soak "$@" -- -D warnings
}
