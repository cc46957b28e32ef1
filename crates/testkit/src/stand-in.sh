#!/bin/sh
# Speaks Claude Code's stream format. Runs each line of its prompt that starts with "$ ".
# Those lines can read $PROMPT and $SYSTEM, and set SAY (JSON string content) and FAILED.
PROMPT=${TMPDIR:-/tmp}/prompt SAY="done" FAILED=false
while [ $# -gt 0 ]; do
    case $1 in
        --version) echo "0.0.0 (stand-in)" && exit ;;
        --append-system-prompt-file) export SYSTEM="$2" ;;
    esac
    shift
done
cat > "$PROMPT"
sed -n 's/^\$ //p' "$PROMPT" > "${TMPDIR:-/tmp}/orders"
# shellcheck source=/dev/null
. "${TMPDIR:-/tmp}/orders" >&2
printf '{"type":"result","subtype":"success","is_error":%s,"result":"%s","total_cost_usd":0.25,"usage":{"input_tokens":7,"output_tokens":3}}\n' "$FAILED" "$SAY"
