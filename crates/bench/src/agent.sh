#!/bin/sh
# Answers at once in Claude Code's place. It runs each line of its prompt that starts with "DO: ", which may set SAY.
follow() {
    while IFS= read -r line; do
        case $line in "DO: "*) eval "${line#DO: }" < /dev/null ;; esac
    done
}
SAY=ok
case "$*" in
    --version) echo "0.0.0 (stand-in)" ;;
    *"DO: "*) printf '%s\n' "$@" | { follow; printf '%b\n' "$SAY"; } ;;
    *)
        follow
        printf '{"type":"assistant","message":{"content":[{"type":"text","text":"%s"}]}}\n' "$SAY"
        printf '{"type":"result","subtype":"success","is_error":false,"result":"%s","usage":{"input_tokens":9,"output_tokens":3}}\n' "$SAY"
        ;;
esac
