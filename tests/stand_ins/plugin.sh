#!/bin/sh
# A plugin with one simulated card. $1 is the card's description, and $2 is run before each reading.
while read -r request; do
    case $request in
    *'"list"'*) echo '{"v":1,"cards":["0"]}' ;;
    *'"describe"'*) printf '{"v":1,"card":"0","description":%s}\n' "$1" ;;
    *)
        eval "$2"
        echo '{"v":1,"card":"0","reading":{"compute_percent":7,"memory_used_bytes":1073741824}}'
        ;;
    esac
done
