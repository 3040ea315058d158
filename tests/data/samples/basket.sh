#!/bin/sh
set -eu

usage() {
  cat <<EOF
Usage: basket add|pay (it's one or the other
EOF
}

case "${1:-}" in
  add)
    printf '%s\n' "$2" >>"$(dirname "$0")/items"
    ;;
  pay) rm -f items ;;
  *) usage ;;
esac

if [ $# -gt 2 ]; then
  grep -v '^#' items |
    sort -u \
      --ignore-case
fi
