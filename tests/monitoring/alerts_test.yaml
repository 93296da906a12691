# For "promtool test rules". ALERTS lists all that fire, so none is missed.
rule_files: [../../monitoring/alerts.yaml]
evaluation_interval: 5m
tests:
  - name: a healthy cloud, with a refusal now and then
    interval: 5m
    input_series:
      - {series: 'nova_sched_ext_audit_check_status{check="cpus"}', values: 0x48}
      - {series: nova_sched_ext_audit_read_timestamp_seconds, values: 0+300x48}
      - {series: 'nova_sched_ext_requests_total{outcome="placed"}', values: 0+50x48}
      - {series: 'nova_sched_ext_requests_total{outcome="refused"}', values: 0+2x48}
      - {series: 'nova_sched_ext_requests_total{outcome="error"}', values: 3x48}
      - {series: 'nova_sched_ext_refusals_total{code="other"}', values: 0+2x48}
      - {series: 'nova_sched_ext_request_duration_seconds_bucket{le="10.0"}', values: 0+52x48}
      - {series: 'nova_sched_ext_request_duration_seconds_bucket{le="+Inf"}', values: 0+52x48}
      - {series: 'nova_sched_ext_report_differences_total{outcome="would-move"}', values: 0+9x48}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 4h, exp_samples: []}

  - name: everything wrong
    interval: 5m
    input_series:
      - {series: 'nova_sched_ext_audit_findings{check="cpus",code="a",severity="failure"}', values: 1x48}
      - {series: 'nova_sched_ext_audit_findings{check="cpus",code="b",severity="warning"}', values: 2x48}
      - {series: 'nova_sched_ext_audit_check_status{check="smt"}', values: 3x48}
      - {series: nova_sched_ext_audit_read_timestamp_seconds, values: 0x48}
      - {series: 'nova_sched_ext_requests_total{outcome="refused"}', values: 0+9x48}
      - {series: 'nova_sched_ext_requests_total{outcome="error"}', values: 0+1x48}
      - {series: 'nova_sched_ext_refusals_total{code="other"}', values: 0+9x48}
      - {series: 'nova_sched_ext_request_duration_seconds_bucket{le="10.0"}', values: 0+1x48}
      - {series: 'nova_sched_ext_request_duration_seconds_bucket{le="30.0"}', values: 0+10x48}
      - {series: 'nova_sched_ext_request_duration_seconds_bucket{le="+Inf"}', values: 0+10x48}
      - {series: 'nova_sched_ext_report_differences_total{outcome="would-fail"}', values: 0+1x48}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4h
        exp_samples:
          - {labels: '{alertname="NovaAuditFailure"}', value: 1}
          - {labels: '{alertname="NovaAuditWarning"}', value: 1}
          - {labels: '{alertname="NovaAuditCouldNotCheck"}', value: 1}
          - {labels: '{alertname="NovaAuditStale"}', value: 1}
          - {labels: '{alertname="NovaSchedulerRefusals"}', value: 1}
          - {labels: '{alertname="NovaSchedulerErrors"}', value: 1}
          - {labels: '{alertname="NovaSchedulerSlow"}', value: 1}
          - {labels: '{alertname="NovaSchedulerWouldRefuse"}', value: 1}

  - name: no audit ever ran
    interval: 5m
    input_series: []
    alert_rule_test:
      - alertname: NovaAuditStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No audit has read the cloud for three hours.

  - name: room that shrinks, and losses that strand guests
    interval: 5m
    input_series:
      - {series: nova_sched_ext_audit_read_timestamp_seconds, values: 0+300x600}
      - {series: 'nova_sched_ext_capacity_read_timestamp_seconds{question="fits"}', values: 0+300x600}
      - {series: 'nova_sched_ext_capacity_read_timestamp_seconds{question="rack"}', values: 0x600}
      - {series: 'nova_sched_ext_capacity_fits{flavor="never",zone="a"}', values: 0x600}
      - {series: 'nova_sched_ext_capacity_fits{flavor="gone",zone="a"}', values: 1x9 0x590}
      - {series: 'nova_sched_ext_capacity_fits{flavor="slowly",zone="a"}', values: 90000-1x600}
      - {series: 'nova_sched_ext_capacity_fits{flavor="quickly",zone="a"}', values: 5000-1x600}
      - {series: 'nova_sched_ext_capacity_fits_known{flavor="pci"}', values: 0x600}
      - {series: 'nova_sched_ext_capacity_stranded{host="h1",zone="a"}', values: 2x600}
      - {series: 'nova_sched_ext_capacity_stranded{host="h2",zone="b"}', values: 0x600}
      - {series: 'nova_sched_ext_capacity_stranded{rack="r",zone="b"}', values: 1x600}
    promql_expr_test:
      - expr: count by (alertname, flavor, zone) (ALERTS{alertstate="firing"})
        eval_time: 48h
        exp_samples:
          - {labels: '{alertname="NovaHostLossStrandsGuests",zone="a"}', value: 1}
          - {labels: '{alertname="NovaRackLossStrandsGuests",zone="b"}', value: 1}
          - {labels: '{alertname="NovaFlavorHasNoRoom",flavor="gone",zone="a"}', value: 1}
          - {labels: '{alertname="NovaRoomRunsOut",flavor="quickly",zone="a"}', value: 1}
          - {labels: '{alertname="NovaCapacityNotJudged"}', value: 1}
          - {labels: '{alertname="NovaCapacityStale"}', value: 1}
