# cudacanary: shows the agent's news at the next prompt. Without news it starts no process.
function _cudacanary_news --on-event fish_prompt
    if test -e @@flag
        @@show >&2
    end
end
