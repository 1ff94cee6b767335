# The inside end of a command channel: POSIX sh, reading calls to these functions on stdin.
# Every line that is not a command's output starts with the call's random mark.

exec 3<&0
shell=$(command -v bash || command -v sh)
# The command travels in a variable, so that `pkill -f NAME` does not match its own shell.
# shellcheck disable=SC2016 # It is expanded by that shell.
launch='echo $$; _rolldeck=$ROLLDECK_COMMAND; unset ROLLDECK_COMMAND; eval "$_rolldeck"'

# A command gets a process group of its own. It must start in the foreground: a shell
# without job control makes background commands, and all their children, ignore SIGINT.
if setsid=$(command -v setsid); then
  isolate() { exec "$setsid" "$@"; }
else
  isolate() { set -m; "$@" & set +m; wait $!; }
fi

# Kills a command's process group, and the groups that its children made in its session.
stop() {
  kill -s KILL -- "-$1" || kill -s KILL "-$1"
  for stat in /proc/[0-9]*/stat; do
    read -r line <"$stat" || continue
    # shellcheck disable=SC2086 # Split into fields: state, parent, group, session.
    set -- "$1" ${line##*) }
    if [ "$5" = "$1" ]; then kill -s KILL -- "-$4" || kill -s KILL "-$4"; fi
  done
}

# watch MARK SECONDS: passes a command's output on, and enforces its deadline.
watch() {
  read -r pid
  case $pid in '' | *[!0-9]*)
    echo "$1 broken $pid"
    while read -r _; do :; done
    return
  esac
  exec 4<&0
  echo "$1 started"
  cat <&4 &
  copier=$!
  sleep "$2" 4<&- >/dev/null &
  timer=$!
  # The host says "done" once it has read the exit line. Anything else, or its death, is a kill.
  { read -r word <&3; [ "$word" = "done" ] || stop "$pid"; kill -s KILL $timer; } 4<&- &
  listener=$!
  ending=closed
  if wait $timer; then stop "$pid"; ending=late; fi
  wait $listener
  # A service may still hold the pipe. Swallow what it writes, so it neither blocks nor dies.
  kill -s KILL $copier
  wait $copier || { cat <&4 >/dev/null 3<&- & }
  echo "$1 $ending"
} 2>/dev/null

# run MARK SECONDS FOLDER COMMAND. A folder that was removed is made again: a command must never
# run somewhere else, least of all on a host.
run() {
  {
    (
      cd "$3" 2>/dev/null || { mkdir -p "$3" && cd "$3"; } || exit
      export ROLLDECK_COMMAND="$4"
      isolate "$shell" -c "$launch"
    ) </dev/null 2>&1 3<&-
    echo "$1 exit $?"
  } 2>/dev/null | watch "$1" "$2"
}

# feed MARK BYTES COMMAND: runs COMMAND on the next BYTES of stdin. Bytes left unread would be
# taken for shell code, so they are always drained, and the channel ends if they cannot be.
feed() {
  echo "$1 started"
  { if [ "$2" -gt 0 ]; then head -c "$2" || kill -s KILL $$; fi; } | {
    (eval "$3") 2>&1
    status=$?
    cat >/dev/null
    exit $status
  }
  echo "$1 exit $?"
}
