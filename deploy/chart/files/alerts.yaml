groups:
  - name: bucketwright
    rules:
      - alert: BucketwrightNoLeader
        expr: absent(bucketwright_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Bucketwright replica is serving claims. Existing buckets and keys still work.
      - alert: BucketwrightHoldingOff
        expr: max by (api) (bucketwright_holding_off) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Another controller serves {{ $labels.api }}, so Bucketwright does not.
      - alert: BucketwrightDriverNotReady
        expr: max by (driver) (bucketwright_driver_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Driver {{ $labels.driver }} is not ready. `kubectl describe bucketdriver {{ $labels.driver }}` says why.
      - alert: BucketwrightDriverCallsFailing
        expr: |
          sum by (driver) (rate(bucketwright_driver_calls_total{outcome!~"ok|conflict|not-found|not-empty"}[10m]))
            / sum by (driver) (rate(bucketwright_driver_calls_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most calls of driver {{ $labels.driver }} fail.
      - alert: BucketwrightObjectsStuck
        expr: sum by (kind, reason) (bucketwright_stuck_objects{needs="admin"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} is stuck on {{ $labels.reason }}. `bucketwright status` says which, and what to do.
      - alert: BucketwrightTenantObjectsStuck
        expr: sum by (kind, reason) (bucketwright_stuck_objects{needs="owner"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: A {{ $labels.kind }} is stuck on {{ $labels.reason }}, which its owner can correct.
      - alert: BucketwrightDriverNotServed
        expr: max by (driver) (bucketwright_unserved_objects) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A class names the driver {{ $labels.driver }}, and nobody serves its claims. Correct the class, or add the driver.
      - alert: BucketwrightKeysOverdue
        expr: sum by (work) (bucketwright_overdue_keys{needs="admin"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.work }} of a key is overdue. `bucketwright status` says which, and why.
      - alert: BucketwrightTenantKeysOverdue
        expr: sum by (work) (bucketwright_overdue_keys{needs="owner"}) > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: The {{ $labels.work }} of a key is overdue, for a cause that its owner can correct.
      - alert: BucketwrightSweepFailing
        expr: max by (driver) (bucketwright_sweep_failed) > 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: The store of {{ $labels.driver }} can't be listed, so usage is stale. The BucketDriver's status says why.
      - alert: BucketwrightOrphanedBuckets
        expr: sum(bucketwright_orphaned_buckets) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A Bucket has lost its claim, and waits for an admin to restore or delete it.
