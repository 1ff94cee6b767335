#!/bin/sh
# Stands in for apt, dpkg and sudo, by their names, so that package commands take turns.
# Each second of the clock that is spent waiting is listed in the file ROLLDECK_APT_WAITED.

name=${0##*/} folder=${0%/*} patience=600 began='' counted=''

# The real program must not meet this script again, or it would wait for itself.
rest=:$PATH:
PATH=${rest%%":$folder:"*}:${rest#*":$folder:"}
PATH=${PATH#:} PATH=${PATH%:}

# Queries take no lock, and may feed a loop of commands that do.
changes_packages() {
  program=
  for word; do
    case $program:$word in
    :apt | :apt-get | :dpkg) program=$word ;;
    :dpkg-reconfigure) return ;;
    apt*:install | apt*:reinstall | apt*:*remove | apt*:*purge | apt*:*clean) return ;;
    apt*:update | apt*:*upgrade | apt*:build-dep | apt*:satisfy) return ;;
    dpkg:-[irP] | dpkg:--install | dpkg:--remove | dpkg:--purge) return ;;
    dpkg:--unpack | dpkg:--configure | dpkg:--add-architecture) return ;;
    esac
  done
  return 1
}

# Lists the seconds up to the end of the coming wait.
keep_waiting() {
  now=$(date +%s)
  if [ -z "$began" ]; then
    echo "Waiting for another apt or dpkg command to finish..." >&2
    began=$now counted=$now
  fi
  seq "$counted" $((now + 1)) 2>/dev/null >>"$ROLLDECK_APT_WAITED"
  counted=$((now + 2))
  [ $((now - began)) -lt "$patience" ]
}

if ! changes_packages "$name" "$@" || ! errors=$(mktemp "$folder/errors.XXXXXX"); then
  exec "$name" "$@"
fi

# apt's own locks are of another kind than flock's, so the queue needs a file of its own.
exec 9<"$folder/apt.conf"
if command -v flock >/dev/null && ! flock -n 9; then
  while keep_waiting && ! flock -w 1 9; do :; done
fi

# Whatever did not queue here may still hold one of apt's locks. This loop counts the wait.
case $name in apt | apt-get) set -- -o DPkg::Lock::Timeout=0 "$@" ;; esac
while :; do
  # A service that the package starts must not inherit the place in the queue.
  "$name" "$@" 2>"$errors" 9<&-
  status=$?
  [ "$status" -ne 0 ] || break
  grep -Eqs 'Could not get lock|locked by another process' "$errors" || break
  keep_waiting || break
  sleep 1
done
cat "$errors" >&2
rm -f "$errors"
exit "$status"
