# cudacanary: shows the agent's news at the next prompt. Without news it starts no process.
_cudacanary_news() {
    local last=$?
    if [ -e @@flag ]; then @@show >&2; fi
    return $last
}
case "${PROMPT_COMMAND[*]-}" in
    *_cudacanary_news*) ;;
    *) PROMPT_COMMAND="_cudacanary_news${PROMPT_COMMAND:+
$PROMPT_COMMAND}" ;;
esac
