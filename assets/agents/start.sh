# Starts an agent. The arguments are folders to add to PATH. `exec` makes the agent's exit code
# this script's, in any shell.
folder=${0%/*}
if [ ! -w "${HOME-}" ]; then
  export HOME="$folder/home"
  mkdir -p "$HOME"
fi
if [ -d "$folder/bin" ]; then
  chmod +x "$folder"/bin/*
  PATH="$PATH:$folder/bin"
fi
for more; do PATH="$PATH:$more"; done
# An HTTP proxy that the task has set could not reach the relay.
direct="127.0.0.1${no_proxy:+,$no_proxy}${NO_PROXY:+,$NO_PROXY}"
export PATH no_proxy="$direct" NO_PROXY="$direct"
exec sh "$folder/agent.sh" <"$folder/instruction.md"
