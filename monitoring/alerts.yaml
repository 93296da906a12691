# Example Prometheus rules. They assume that audit and capacity run every hour.
groups:
  - name: nova-sched-ext-audit
    rules:
      - alert: NovaAuditFailure
        expr: nova_sched_ext_audit_findings{severity="failure"} > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} findings of {{ $labels.code }}"
          description: Run "nova-sched-ext audit --check {{ $labels.check }}".
      - alert: NovaAuditWarning
        expr: nova_sched_ext_audit_findings{severity="warning"} > 0
        # Long enough for two runs, so that what passes alerts nobody.
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} findings of {{ $labels.code }}"
          description: Run "nova-sched-ext audit --check {{ $labels.check }}".
      - alert: NovaAuditCouldNotCheck
        expr: nova_sched_ext_audit_check_status == 3
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: The check {{ $labels.check }} broke or was not run.
      - alert: NovaAuditStale
        expr: >-
          time() - nova_sched_ext_audit_read_timestamp_seconds > 3 * 3600
          or absent(nova_sched_ext_audit_read_timestamp_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No audit has read the cloud for three hours.

  - name: nova-sched-ext-capacity
    rules:
      - alert: NovaHostLossStrandsGuests
        expr: count by (zone) (nova_sched_ext_capacity_stranded{host!=""} > 0)
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: >-
            Zone {{ $labels.zone }} has {{ $value }} hosts whose loss would
            strand guests.
          description: Run "nova-sched-ext capacity --survive host".
      - alert: NovaRackLossStrandsGuests
        expr: count by (zone) (nova_sched_ext_capacity_stranded{rack!=""} > 0)
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: >-
            Zone {{ $labels.zone }} has {{ $value }} racks whose loss would
            strand guests.
          description: Run "nova-sched-ext capacity --survive rack".
      - alert: NovaFlavorHasNoRoom
        # A flavor that never fitted in a zone, such as one with a GPU, is no
        # news there.
        expr: >-
          nova_sched_ext_capacity_fits == 0
          and max_over_time(nova_sched_ext_capacity_fits[30d]) > 0
        labels: {severity: critical}
        annotations:
          summary: No {{ $labels.flavor }} fits in zone {{ $labels.zone }}.
          description: >-
            Run "nova-sched-ext plan make-room", or "capacity --like" for the
            number of hosts to buy.
      - alert: NovaRoomRunsOut
        # It waits for a day of values, since fewer show no trend.
        expr: >-
          nova_sched_ext_capacity_fits > 0
          and predict_linear(nova_sched_ext_capacity_fits[14d], 30 * 86400) < 0
          and nova_sched_ext_capacity_fits offset 1d
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: >-
            At the rate of the last two weeks, zone {{ $labels.zone }} has no
            room for {{ $labels.flavor }} within 30 days.
      - alert: NovaCapacityNotJudged
        expr: >-
          count(
            nova_sched_ext_capacity_not_judged > 0
            or nova_sched_ext_capacity_fits_known == 0
          )
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} losses or flavors could not be judged."
      - alert: NovaCapacityStale
        expr: time() - nova_sched_ext_capacity_read_timestamp_seconds > 3 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The capacity gauges are more than three hours old.

  - name: nova-sched-ext-scheduler
    rules:
      - alert: NovaSchedulerRefusals
        # One tenant's impossible request is no incident: over a fifth, and
        # at least five.
        expr: >-
          sum by (code) (increase(nova_sched_ext_refusals_total[30m])) >= 5
          and
          sum by (code) (increase(nova_sched_ext_refusals_total[30m]))
          > scalar(sum(increase(nova_sched_ext_requests_total[30m]))) / 5
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of requests end in {{ $labels.code }}.
          description: Run "nova-sched-ext explain --server UUID" on one.
      - alert: NovaSchedulerErrors
        expr: increase(nova_sched_ext_requests_total{outcome="error"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Requests end in an exception. See nova-scheduler's log.
      - alert: NovaSchedulerSlow
        # The conductor's call times out after 60 s by default.
        expr: >-
          histogram_quantile(0.95, sum by (instance, le) (
            rate(nova_sched_ext_request_duration_seconds_bucket[15m])
          )) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One request in twenty takes over 10 s.
      - alert: NovaSchedulerWouldRefuse
        expr: >-
          increase(
            nova_sched_ext_report_differences_total{outcome="would-fail"}[1h]
          ) > 0
        labels: {severity: info}
        annotations:
          summary: With mode = enforce, a boot would have failed.
          description: Run "nova-sched-ext report" on nova-scheduler's log.
