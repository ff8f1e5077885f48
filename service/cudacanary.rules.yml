# Prometheus' alert rules for the file that the `metrics_file` setting writes.
groups:
  - name: cudacanary
    rules:
      - alert: GpuStackBroken
        expr: cudacanary_finding{level="error"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.environment }} is broken: {{ $labels.title }}"
      - alert: GpuStackAtRisk
        expr: cudacanary_finding{level="warning"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.environment }} is at risk: {{ $labels.title }}"
      - alert: CudacanaryDegraded
        expr: cudacanary_agent_problems > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The agent of {{ $labels.user }} cannot do its whole job; `cudacanary status` says why"
      - alert: CudacanaryDead
        expr: time() - cudacanary_heartbeat_timestamp_seconds > 600
        labels:
          severity: warning
        annotations:
          summary: "The agent of {{ $labels.user }} has died or is stuck"
