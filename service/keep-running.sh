# Runs a command again when it dies. Usage: sh keep-running.sh STOP_FILE COMMAND...
stop_file=$1 quick_deaths=0
shift
trap 'kill $agent 2>/dev/null; wait; exit 0' INT TERM HUP
while :; do
    started=$(date +%s)
    "$@" &
    agent=$!
    wait $agent
    status=$? agent=
    # It was told to stop, or another agent runs.
    case $status in 0) exit 0 ;; 3) exit 2 ;; esac
    quick_deaths=$(($(date +%s) - started < 60 ? quick_deaths + 1 : 0))
    [ $quick_deaths -lt 5 ] || exit $status
    sleep 5
    [ ! -e "$stop_file" ] || exit 0
done
