# Prometheus alert rules. For the Prometheus Operator, they are the `spec` of a PrometheusRule.
groups:
- name: outfitter
  rules:
  - alert: OutfitterDown
    expr: absent(outfitter_store_up == 1)
    for: 5m
    labels: {severity: critical}
    annotations: {summary: "Outfitter or its etcd is down, so no namespace of the hub finishes deleting."}
  - alert: OutfitterHasNoLeader
    expr: max(outfitter_leader) == 0
    for: 5m
    labels: {severity: critical}
    annotations: {summary: "No replica runs the loop. See the log, and the Lease."}
  - alert: OutfitterCannotWrite
    expr: increase(outfitter_commit_failures_total[10m]) > 0
    for: 0m
    labels: {severity: critical}
    annotations: {summary: "The store refuses writes. See the disk, or etcd."}
  - alert: OutfitterDiskFilling
    expr: outfitter_disk_free_bytes < 256 * 2^20
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "The data volume has less than 256 MiB left."}
  - alert: OutfitterSlowCommits
    expr: histogram_quantile(0.99, sum by (le) (rate(outfitter_commit_duration_seconds_bucket[10m]))) > 0.5
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "Commits take more than half a second."}
  - alert: OutfitterRequestErrors
    expr: sum(rate(outfitter_requests_total{code=~"5.."}[10m])) / sum(rate(outfitter_requests_total[10m])) > 0.05
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "More than 5% of requests fail."}
  - alert: OutfitterQueueBacklog
    expr: min_over_time(outfitter_queue_depth[15m]) > 50
    for: 0m
    labels: {severity: warning}
    annotations: {summary: "The loop has not caught up for 15 minutes."}
  - alert: OutfitterCertificateExpiring
    expr: outfitter_certificate_expiry_timestamp_seconds - time() < 3 * 86400
    for: 1h
    labels: {severity: warning}
    annotations: {summary: "The serving certificate expires within three days."}
  - alert: OutfitterServiceNeedsAPerson
    expr: max by (reason) (outfitter_stalled_objects{kind="ManagedService", reason=~"RemovalHeld|Rollout.*"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "A service is stopped by {{ $labels.reason }}. Run `outfitter status -A`."}
  - alert: OutfitterComponentsFailing
    expr: max by (phase) (outfitter_components{phase=~"Failed|Conflict"}) > 0
    for: 30m
    labels: {severity: warning}
    annotations: {summary: "{{ $value }} components are {{ $labels.phase }}. Run `outfitter status -A`."}
