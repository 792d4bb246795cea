# Each alert has an entry under its name in docs/runbook.md, and a test in alerts.test.yml.
# The Helm chart has a copy of grafana/prometheus/alerts.yml in helm/fanfare/files, which a test keeps equal.
groups:
  - name: fanfare-nodes
    rules:
      - alert: FanfareNodeDown
        expr: up{job="fanfare"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          runbook: docs/runbook.md#fanfarenodedown

      - alert: FanfareNotScraped
        expr: absent(up{job="fanfare"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus knows of no Fanfare node."
          runbook: docs/runbook.md#fanfarenotscraped

      # Probes and scrapes would water the share down, or raise it while a node stops.
      - alert: FanfareApiErrors
        expr: |
          sum by (instance) (rate(fanfare_http_requests_total{route=~"/v1/.*", status=~"5.."}[5m]))
            > 0.05 * sum by (instance) (rate(fanfare_http_requests_total{route=~"/v1/.*"}[5m]))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} answers over 5% of API requests with 5xx."
          runbook: docs/runbook.md#fanfareapierrors

      - alert: FanfareIntakeRefusing
        expr: sum by (code) (rate(fanfare_intake_refused_total[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Callers are being refused with {{ $labels.code }}."
          runbook: docs/runbook.md#fanfareintakerefusing

      - alert: FanfareLeasesLost
        expr: sum by (instance) (increase(fanfare_leases_lost_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} lost batches to another owner, so some messages may have gone twice."
          runbook: docs/runbook.md#fanfareleaseslost

      # Settings and the files that they name may arrive a minute or two apart, and be invalid in between.
      - alert: FanfareSettingsInvalid
        expr: fanfare_settings_valid == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has not applied its changed settings, and would fail at its next restart."
          runbook: docs/runbook.md#fanfaresettingsinvalid

  - name: fanfare-store
    rules:
      - alert: FanfareStoreDown
        expr: fanfare_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach or write to its store, and accepts and sends nothing."
          runbook: docs/runbook.md#fanfarestoredown

      # Calls that only miss their deadline leave the store up.
      - alert: FanfareStoreErrors
        expr: |
          sum by (instance) (rate(fanfare_store_errors_total[2m])) > 0
            and on (instance) fanfare_store_up == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The store answers {{ $labels.instance }}, but calls to it fail."
          runbook: docs/runbook.md#fanfarestoreerrors

      # This covers every kind of record, damaged subscriptions and users among them.
      # An unreadable broadcast is tried again hourly, and a record is counted at most once in 30 minutes. Its count
      # thus rises every two hours, and a shorter range would let the alert come and go.
      - alert: FanfareUnreadableRecords
        expr: sum by (kind) (increase(fanfare_unreadable_records_total[3h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A stored {{ $labels.kind }} cannot be read, and was set aside."
          runbook: docs/runbook.md#fanfareunreadablerecords

      # Other programs' drivers use this name too.
      - alert: FanfareMongoPoolQueue
        expr: avg_over_time(mongodb_driver_pool_waitqueuesize{job="fanfare"}[5m]) > 10
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Operations on {{ $labels.instance }} queue for MongoDB connections."
          runbook: docs/runbook.md#fanfaremongopoolqueue

      - alert: FanfarePostgresPoolQueue
        expr: avg_over_time(fanfare_postgres_wait_queue[5m]) > 10
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Calls on {{ $labels.instance }} queue for PostgreSQL connections."
          runbook: docs/runbook.md#fanfarepostgrespoolqueue

  - name: fanfare-delivery
    rules:
      # In an outage a breaker swings between open and half-open, and with nothing to send it rests half-open.
      # So this looks for one that keeps opening.
      - alert: FanfareDestinationDown
        expr: |
          max by (app, destination) (max_over_time(fanfare_breaker_state{state="open"}[2m])) == 1
            unless on (app, destination) fanfare_destination_held == 1
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "The breaker of {{ $labels.destination }} in {{ $labels.app }} keeps opening."
          runbook: docs/runbook.md#fanfaredestinationdown

      - alert: FanfareDestinationHeld
        expr: max by (app, destination) (fanfare_destination_held) == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.destination }} in {{ $labels.app }} has been held for an hour."
          runbook: docs/runbook.md#fanfaredestinationheld

      - alert: FanfareThrottled
        expr: |
          sum by (app, destination) (rate(fanfare_provider_responses_total{status=~"406|429"}[5m]))
            > 0.05 * sum by (app, destination) (rate(fanfare_provider_responses_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.destination }} throttles over 5% of the calls of {{ $labels.app }}."
          runbook: docs/runbook.md#fanfarethrottled

      # The floor on calls keeps a few hanging tokens, retried on a quiet day, from firing it.
      - alert: FanfareSlowCalls
        expr: |
          histogram_quantile(0.95, sum by (app, channel, le) (rate(broadcast_message_duration_seconds_bucket[5m])))
            > 2.5
            and sum by (app, channel) (rate(broadcast_attempt_total[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of the {{ $labels.channel }} calls of {{ $labels.app }} take more than 2.5 s."
          runbook: docs/runbook.md#fanfareslowcalls

      # The recipients wait, so no failure is counted until they are given up, and a quiet destination's breaker may
      # never open. The gauge stays at 1 between calls, so one refused send is enough.
      - alert: FanfareCredentialsRefused
        expr: max by (app, destination) (fanfare_credentials_refused) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.destination }} refuses the credentials of {{ $labels.app }}, so its recipients wait."
          runbook: docs/runbook.md#fanfarecredentialsrefused

      # This finds what the gauge does not: addresses of another project or app, and a channel without settings.
      # A broadcast may be over in seconds, so alerts on outcomes have a floor on the count in place of `for`.
      - alert: FanfareCredentialsFailures
        expr: |
          sum by (app, channel) (increase(broadcast_failed_total{reason=~"credentials|not_configured"}[15m]))
            >= 10
            > 0.5 * (
              sum by (app, channel) (increase(broadcast_success_total[15m]))
              + sum by (app, channel) (increase(broadcast_failed_total[15m]))
            )
        labels: { severity: critical }
        annotations:
          summary: "Most {{ $labels.channel }} recipients of {{ $labels.app }} fail on our credentials."
          runbook: docs/runbook.md#fanfarecredentialsfailures

      - alert: FanfareRecipientsFailing
        expr: |
          sum by (app, channel) (increase(broadcast_failed_total{reason!~"gone|invalid_address"}[15m]))
            >= 100
            > 0.1 * (
              sum by (app, channel) (increase(broadcast_success_total[15m]))
              + sum by (app, channel) (increase(broadcast_failed_total[15m]))
            )
        labels: { severity: critical }
        annotations:
          summary: "Over 10% of the {{ $labels.channel }} recipients of {{ $labels.app }} fail, dead addresses aside."
          runbook: docs/runbook.md#fanfarerecipientsfailing

      - alert: FanfareMassDeactivation
        expr: |
          sum by (app, channel) (increase(broadcast_failed_total{reason=~"gone|invalid_address"}[15m]))
            >= 1000
            > 0.5 * (
              sum by (app, channel) (increase(broadcast_success_total[15m]))
              + sum by (app, channel) (increase(broadcast_failed_total[15m]))
            )
        labels: { severity: warning }
        annotations:
          summary: "Most {{ $labels.channel }} addresses of {{ $labels.app }} are being switched off as dead."
          runbook: docs/runbook.md#fanfaremassdeactivation

      # Every node reports the whole cluster's backlog, and one without its store repeats its last reading.
      # The limit is twice retry.give_up_after, for which one hanging token can keep a broadcast open.
      - alert: FanfareBacklogOld
        expr: max by (app) (fanfare_backlog_age_seconds and on (instance) fanfare_store_up == 1) > 7200
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A broadcast of {{ $labels.app }} has been unfinished for over two hours."
          runbook: docs/runbook.md#fanfarebacklogold

      - alert: FanfareWebhookFailing
        expr: max by (app, webhook) (fanfare_webhook_backlog_age_seconds and on (instance) fanfare_store_up == 1) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Events have waited for the webhook {{ $labels.webhook }} of {{ $labels.app }} for over 15 minutes."
          runbook: docs/runbook.md#fanfarewebhookfailing
