# For `promtool test rules`: each alert is quiet on healthy series, and fires on the others.
rule_files: [../../../../deploy/chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'bucketwright_leader{pod="a"}', values: 1+0x60 0+0x60}
      - {series: 'bucketwright_leader{pod="b"}', values: 0+0x120}
      - {series: 'bucketwright_holding_off{api="obc"}', values: 0+0x60 1+0x60}
      - {series: 'bucketwright_driver_ready{driver="good"}', values: 1+0x120}
      - {series: 'bucketwright_driver_ready{driver="bad"}', values: 1+0x60 0+0x60}
      - {series: 'bucketwright_driver_calls_total{driver="good",outcome="ok"}', values: 0+10x120}
      - {series: 'bucketwright_driver_calls_total{driver="good",outcome="retry"}', values: 0+1x120}
      - {series: 'bucketwright_driver_calls_total{driver="good",outcome="conflict"}', values: 0+50x120}
      - {series: 'bucketwright_driver_calls_total{driver="bad",outcome="retry"}', values: 0+0x60 0+5x60}
      - {series: 'bucketwright_stuck_objects{kind="BucketClaim",reason="ClassNotFound",needs="owner"}', values: 0+0x60 2+0x60}
      - {series: 'bucketwright_stuck_objects{kind="BucketClaim",reason="StoreRefused",needs="admin"}', values: 0+0x60 2+0x60}
      - {series: 'bucketwright_unserved_objects{kind="BucketClaim",driver="typo"}', values: 0+0x60 1+0x60}
      - {series: 'bucketwright_overdue_keys{work="revocation",needs="admin"}', values: 0+0x60 1+0x60}
      - {series: 'bucketwright_overdue_keys{work="rotation",needs="owner"}', values: 0+0x60 1+0x60}
      - {series: bucketwright_orphaned_buckets, values: 0+0x60 1+0x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 55m, exp_samples: []}
      - expr: count by (alertname, driver, reason, work) (ALERTS{alertstate="firing"})
        eval_time: 115m
        exp_samples:
          - {labels: '{alertname="BucketwrightNoLeader"}', value: 1}
          - {labels: '{alertname="BucketwrightHoldingOff"}', value: 1}
          - {labels: '{alertname="BucketwrightDriverNotReady",driver="bad"}', value: 1}
          - {labels: '{alertname="BucketwrightDriverCallsFailing",driver="bad"}', value: 1}
          - {labels: '{alertname="BucketwrightObjectsStuck",reason="StoreRefused"}', value: 1}
          - {labels: '{alertname="BucketwrightTenantObjectsStuck",reason="ClassNotFound"}', value: 1}
          - {labels: '{alertname="BucketwrightDriverNotServed",driver="typo"}', value: 1}
          - {labels: '{alertname="BucketwrightKeysOverdue",work="revocation"}', value: 1}
          - {labels: '{alertname="BucketwrightTenantKeysOverdue",work="rotation"}', value: 1}
          - {labels: '{alertname="BucketwrightOrphanedBuckets"}', value: 1}
