# cudacanary: shows the agent's news at the next prompt. Without news it starts no process.
if (-not (Test-Path Variable:global:CudacanaryPrompt)) {
    $global:CudacanaryPrompt = $function:prompt
    function global:prompt {
        # The earlier prompt comes first, so that it still sees how the last command ended.
        $text = & $global:CudacanaryPrompt
        if (Test-Path -LiteralPath @@flag) {
            $last = Get-Variable LASTEXITCODE -Scope Global -ValueOnly -ErrorAction Ignore
            & @@show | Write-Host
            $global:LASTEXITCODE = $last
        }
        $text
    }
}
