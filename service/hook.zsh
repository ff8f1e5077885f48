# cudacanary: shows the agent's news at the next prompt. Without news it starts no process.
_cudacanary_news() {
    if [[ -e @@flag ]]; then @@show >&2; fi
    return 0
}
autoload -Uz add-zsh-hook
add-zsh-hook precmd _cudacanary_news
