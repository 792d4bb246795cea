# Run with `promtool test rules`. Series have one sample a minute. A check fails on any alert that it does not list.
rule_files:
  - alerts.yml

tests:
  - name: a lasting absence fires; one missed scrape and other jobs do not
    interval: 1m
    input_series:
      - series: up{job="fanfare", instance="a"}
        values: 1 1 0 0 0 1
      - series: up{job="fanfare", instance="b"}
        values: 1 1 1 1 0 1
      - series: up{job="other", instance="c"}
        values: 0x5
    alert_rule_test:
      - { alertname: FanfareNodeDown, eval_time: 2m, exp_alerts: [] }
      - alertname: FanfareNodeDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: fanfare, instance: a }
            exp_annotations:
              summary: a does not answer Prometheus.
              runbook: docs/runbook.md#fanfarenodedown
      - { alertname: FanfareNodeDown, eval_time: 5m, exp_alerts: [] }

  - name: the last target disappears
    interval: 1m
    input_series:
      - series: up{job="fanfare", instance="a"}
        values: 1 1 stale
    alert_rule_test:
      - { alertname: FanfareNotScraped, eval_time: 1m, exp_alerts: [] }
      - alertname: FanfareNotScraped
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: fanfare }
            exp_annotations:
              summary: Prometheus knows of no Fanfare node.
              runbook: docs/runbook.md#fanfarenotscraped

  - name: a tenth of the API fires despite healthy probes; a hundredth and failing probes do not
    interval: 1m
    input_series:
      - series: fanfare_http_requests_total{instance="a", route="/v1/broadcasts", status="202"}
        values: 0+90x20
      - series: fanfare_http_requests_total{instance="a", route="/v1/broadcasts", status="503"}
        values: 0+10x20
      - series: fanfare_http_requests_total{instance="a", route="/readyz", status="200"}
        values: 0+900x20
      - series: fanfare_http_requests_total{instance="b", route="/v1/broadcasts", status="202"}
        values: 0+99x20
      - series: fanfare_http_requests_total{instance="b", route="/v1/broadcasts", status="503"}
        values: 0+1x20
      - series: fanfare_http_requests_total{instance="b", route="/readyz", status="503"}
        values: 0+60x20
    alert_rule_test:
      - { alertname: FanfareApiErrors, eval_time: 3m, exp_alerts: [] }
      - alertname: FanfareApiErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a answers over 5% of API requests with 5xx.
              runbook: docs/runbook.md#fanfareapierrors

  - name: steady refusals fire; one burst does not
    interval: 1m
    input_series:
      - series: fanfare_intake_refused_total{code="backlog_full"}
        values: 0+5x20
      - series: fanfare_intake_refused_total{code="rate_limited"}
        values: 0x7 500x12
    alert_rule_test:
      - { alertname: FanfareIntakeRefusing, eval_time: 3m, exp_alerts: [] }
      - alertname: FanfareIntakeRefusing
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, code: backlog_full }
            exp_annotations:
              summary: Callers are being refused with backlog_full.
              runbook: docs/runbook.md#fanfareintakerefusing

  - name: a new loss fires for a while; an old count does not
    interval: 1m
    input_series:
      - series: fanfare_leases_lost_total{app="shop", destination="fcm", instance="a"}
        values: 0x4 2x30
      - series: fanfare_leases_lost_total{app="shop", destination="fcm", instance="b"}
        values: 7x35
    alert_rule_test:
      - { alertname: FanfareLeasesLost, eval_time: 4m, exp_alerts: [] }
      - alertname: FanfareLeasesLost
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a lost batches to another owner, so some messages may have gone twice.
              runbook: docs/runbook.md#fanfareleaseslost
      - { alertname: FanfareLeasesLost, eval_time: 30m, exp_alerts: [] }

  - name: settings that stay invalid fire until they are mended; a change that arrives in two parts does not
    interval: 1m
    input_series:
      - series: fanfare_settings_valid{job="fanfare", instance="a"}
        values: 1 0x8 1x2
      - series: fanfare_settings_valid{job="fanfare", instance="b"}
        values: 1x4 0x2 1x4
    alert_rule_test:
      - { alertname: FanfareSettingsInvalid, eval_time: 5m, exp_alerts: [] }
      - alertname: FanfareSettingsInvalid
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, job: fanfare, instance: a }
            exp_annotations:
              summary: a has not applied its changed settings, and would fail at its next restart.
              runbook: docs/runbook.md#fanfaresettingsinvalid
      - { alertname: FanfareSettingsInvalid, eval_time: 10m, exp_alerts: [] }

  - name: a lasting outage fires; an election does not
    interval: 1m
    input_series:
      - series: fanfare_store_up{instance="a"}
        values: 1 1 0 0 0 1
      - series: fanfare_store_up{instance="b"}
        values: 1 1 1 1 0 1
    alert_rule_test:
      - { alertname: FanfareStoreDown, eval_time: 2m, exp_alerts: [] }
      - alertname: FanfareStoreDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a cannot reach or write to its store, and accepts and sends nothing.
              runbook: docs/runbook.md#fanfarestoredown
      - { alertname: FanfareStoreDown, eval_time: 5m, exp_alerts: [] }

  - name: failing calls fire, unless the store is down altogether
    interval: 1m
    input_series:
      - series: fanfare_store_errors_total{instance="a"}
        values: 0+9x20
      - series: fanfare_store_up{instance="a"}
        values: 1x20
      - series: fanfare_store_errors_total{instance="b"}
        values: 0+9x20
      - series: fanfare_store_up{instance="b"}
        values: 0x20
    alert_rule_test:
      - { alertname: FanfareStoreErrors, eval_time: 3m, exp_alerts: [] }
      - alertname: FanfareStoreErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: The store answers a, but calls to it fail.
              runbook: docs/runbook.md#fanfarestoreerrors

  - name: a record that is counted every two hours fires without a break; an old count does not
    interval: 1m
    input_series:
      - series: fanfare_unreadable_records_total{kind="broadcast", instance="a"}
        values: 0x4 1x121 2x200
      - series: fanfare_unreadable_records_total{kind="batch", instance="a"}
        values: 7x327
    alert_rule_test:
      - { alertname: FanfareUnreadableRecords, eval_time: 4m, exp_alerts: [] }
      - alertname: FanfareUnreadableRecords
        eval_time: 126m
        exp_alerts:
          - exp_labels: { severity: warning, kind: broadcast }
            exp_annotations:
              summary: A stored broadcast cannot be read, and was set aside.
              runbook: docs/runbook.md#fanfareunreadablerecords
      - { alertname: FanfareUnreadableRecords, eval_time: 320m, exp_alerts: [] }

  - name: one damaged subscription and one damaged user each fire
    interval: 1m
    input_series:
      - series: fanfare_unreadable_records_total{kind="subscription", instance="a"}
        values: 0x4 1x10
      - series: fanfare_unreadable_records_total{kind="user", instance="b"}
        values: 0x4 1x10
      - series: fanfare_unreadable_records_total{kind="category", instance="a"}
        values: 0x15
    alert_rule_test:
      - { alertname: FanfareUnreadableRecords, eval_time: 4m, exp_alerts: [] }
      - alertname: FanfareUnreadableRecords
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, kind: subscription }
            exp_annotations:
              summary: A stored subscription cannot be read, and was set aside.
              runbook: docs/runbook.md#fanfareunreadablerecords
          - exp_labels: { severity: warning, kind: user }
            exp_annotations:
              summary: A stored user cannot be read, and was set aside.
              runbook: docs/runbook.md#fanfareunreadablerecords

  - name: a standing queue fires; a spike and other jobs do not
    interval: 1m
    input_series:
      - series: mongodb_driver_pool_waitqueuesize{job="fanfare", instance="a"}
        values: 40x20
      - series: mongodb_driver_pool_waitqueuesize{job="fanfare", instance="b"}
        values: 0x11 500 0x8
      - series: mongodb_driver_pool_waitqueuesize{job="other", instance="c"}
        values: 40x20
    alert_rule_test:
      - { alertname: FanfareMongoPoolQueue, eval_time: 5m, exp_alerts: [] }
      - alertname: FanfareMongoPoolQueue
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: fanfare, instance: a }
            exp_annotations:
              summary: Operations on a queue for MongoDB connections.
              runbook: docs/runbook.md#fanfaremongopoolqueue

  - name: a standing queue for PostgreSQL fires; a spike and a short queue do not
    interval: 1m
    input_series:
      - series: fanfare_postgres_wait_queue{job="fanfare", instance="a"}
        values: 40x20
      - series: fanfare_postgres_wait_queue{job="fanfare", instance="b"}
        values: 0x11 500 0x8
      - series: fanfare_postgres_wait_queue{job="fanfare", instance="c"}
        values: 5x20
    alert_rule_test:
      - { alertname: FanfarePostgresPoolQueue, eval_time: 5m, exp_alerts: [] }
      - alertname: FanfarePostgresPoolQueue
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: fanfare, instance: a }
            exp_annotations:
              summary: Calls on a queue for PostgreSQL connections.
              runbook: docs/runbook.md#fanfarepostgrespoolqueue

  - name: a swinging breaker on one node fires; a single opening and a hold do not
    interval: 1m
    input_series:
      - series: fanfare_breaker_state{app="shop", destination="fcm", state="open", instance="a"}
        values: 1 0 1 0 1 0 1 0 1 0x10
      - series: fanfare_breaker_state{app="shop", destination="fcm", state="open", instance="b"}
        values: 0x19
      - series: fanfare_breaker_state{app="shop", destination="webpush:edge", state="open"}
        values: 0x5 1 0x12
      - series: fanfare_breaker_state{app="shop", destination="webpush:edge", state="half_open"}
        values: 0x6 1x12
      - series: fanfare_breaker_state{app="shop", destination="apns:production", state="open"}
        values: 1x19
      - series: fanfare_destination_held{app="shop", destination="apns:production"}
        values: 1x19
    alert_rule_test:
      - { alertname: FanfareDestinationDown, eval_time: 2m, exp_alerts: [] }
      - alertname: FanfareDestinationDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, app: shop, destination: fcm }
            exp_annotations:
              summary: The breaker of fcm in shop keeps opening.
              runbook: docs/runbook.md#fanfaredestinationdown
      - { alertname: FanfareDestinationDown, eval_time: 15m, exp_alerts: [] }

  - name: a hold that two nodes report fires once
    interval: 1m
    input_series:
      - series: fanfare_destination_held{app="shop", destination="fcm", instance="a"}
        values: 1x70
      - series: fanfare_destination_held{app="shop", destination="fcm", instance="b"}
        values: 1x70
    alert_rule_test:
      - { alertname: FanfareDestinationHeld, eval_time: 50m, exp_alerts: [] }
      - alertname: FanfareDestinationHeld
        eval_time: 65m
        exp_alerts:
          - exp_labels: { severity: warning, app: shop, destination: fcm }
            exp_annotations:
              summary: fcm in shop has been held for an hour.
              runbook: docs/runbook.md#fanfaredestinationheld

  - name: a fifth fires; a hundredth does not
    interval: 1m
    input_series:
      - series: fanfare_provider_responses_total{app="shop", destination="fcm", status="200"}
        values: 0+80x20
      - series: fanfare_provider_responses_total{app="shop", destination="fcm", status="429"}
        values: 0+20x20
      - series: fanfare_provider_responses_total{app="shop", destination="webpush:edge", status="201"}
        values: 0+99x20
      - series: fanfare_provider_responses_total{app="shop", destination="webpush:edge", status="406"}
        values: 0+1x20
    alert_rule_test:
      - { alertname: FanfareThrottled, eval_time: 5m, exp_alerts: [] }
      - alertname: FanfareThrottled
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, app: shop, destination: fcm }
            exp_annotations:
              summary: fcm throttles over 5% of the calls of shop.
              runbook: docs/runbook.md#fanfarethrottled

  - name: many slow calls fire; fast ones and a few slow ones do not
    interval: 1m
    input_series:
      - series: broadcast_message_duration_seconds_bucket{app="shop", channel="fcm", le="2.5"}
        values: 0+500x20
      - series: broadcast_message_duration_seconds_bucket{app="shop", channel="fcm", le="10"}
        values: 0+600x20
      - series: broadcast_message_duration_seconds_bucket{app="shop", channel="fcm", le="+Inf"}
        values: 0+600x20
      - series: broadcast_attempt_total{app="shop", channel="fcm"}
        values: 0+600x20
      - series: broadcast_message_duration_seconds_bucket{app="shop", channel="webpush", le="2.5"}
        values: 0+594x20
      - series: broadcast_message_duration_seconds_bucket{app="shop", channel="webpush", le="10"}
        values: 0+600x20
      - series: broadcast_message_duration_seconds_bucket{app="shop", channel="webpush", le="+Inf"}
        values: 0+600x20
      - series: broadcast_attempt_total{app="shop", channel="webpush"}
        values: 0+600x20
      - series: broadcast_message_duration_seconds_bucket{app="shop", channel="apns", le="2.5"}
        values: 0+0x20
      - series: broadcast_message_duration_seconds_bucket{app="shop", channel="apns", le="10"}
        values: 0+2x20
      - series: broadcast_message_duration_seconds_bucket{app="shop", channel="apns", le="+Inf"}
        values: 0+2x20
      - series: broadcast_attempt_total{app="shop", channel="apns"}
        values: 0+2x20
    alert_rule_test:
      - { alertname: FanfareSlowCalls, eval_time: 5m, exp_alerts: [] }
      - alertname: FanfareSlowCalls
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, app: shop, channel: fcm }
            exp_annotations:
              summary: Over 5% of the fcm calls of shop take more than 2.5 s.
              runbook: docs/runbook.md#fanfareslowcalls

  - name: refused credentials on one node fire before anybody fails; a refusal that passes does not
    interval: 1m
    input_series:
      - series: fanfare_credentials_refused{app="shop", destination="fcm", instance="a"}
        values: 0 0 1 1 1 1 0
      - series: fanfare_credentials_refused{app="shop", destination="fcm", instance="b"}
        values: 0x6
      - series: fanfare_credentials_refused{app="shop", destination="apns:production", instance="a"}
        values: 0 0 0 1 0 0 0
      - series: broadcast_failed_total{app="shop", channel="fcm", reason="credentials"}
        values: 0x6
    alert_rule_test:
      - { alertname: FanfareCredentialsRefused, eval_time: 2m, exp_alerts: [] }
      - alertname: FanfareCredentialsRefused
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, app: shop, destination: fcm }
            exp_annotations:
              summary: fcm refuses the credentials of shop, so its recipients wait.
              runbook: docs/runbook.md#fanfarecredentialsrefused
      - { alertname: FanfareCredentialsRefused, eval_time: 6m, exp_alerts: [] }

  - name: a broadcast to another project's tokens fires; a few among good ones and a single send do not
    interval: 1m
    input_series:
      - series: broadcast_failed_total{app="shop", channel="fcm", reason="credentials"}
        values: 0x4 200x30
      - series: broadcast_success_total{app="shop", channel="fcm"}
        values: 0x35
      - series: broadcast_failed_total{app="shop", channel="webpush", reason="credentials"}
        values: 0x4 50x30
      - series: broadcast_success_total{app="shop", channel="webpush"}
        values: 0x4 950x30
      - series: broadcast_failed_total{app="shop", channel="apns", reason="not_configured"}
        values: 0x4 1x30
      - series: broadcast_success_total{app="shop", channel="apns"}
        values: 0x35
    alert_rule_test:
      - { alertname: FanfareCredentialsFailures, eval_time: 4m, exp_alerts: [] }
      - alertname: FanfareCredentialsFailures
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, app: shop, channel: fcm }
            exp_annotations:
              summary: Most fcm recipients of shop fail on our credentials.
              runbook: docs/runbook.md#fanfarecredentialsfailures
      - { alertname: FanfareCredentialsFailures, eval_time: 30m, exp_alerts: [] }

  - name: recipients that are given up fire; dead addresses and a small share do not
    interval: 1m
    input_series:
      - series: broadcast_failed_total{app="shop", channel="fcm", reason="timeout"}
        values: 0x4 300x30
      - series: broadcast_success_total{app="shop", channel="fcm"}
        values: 0x4 700x30
      - series: broadcast_failed_total{app="shop", channel="webpush", reason="gone"}
        values: 0x4 900x30
      - series: broadcast_success_total{app="shop", channel="webpush"}
        values: 0x4 100x30
      - series: broadcast_failed_total{app="shop", channel="apns", reason="unavailable"}
        values: 0x4 300x30
      - series: broadcast_success_total{app="shop", channel="apns"}
        values: 0x4 9700x30
    alert_rule_test:
      - { alertname: FanfareRecipientsFailing, eval_time: 4m, exp_alerts: [] }
      - alertname: FanfareRecipientsFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, app: shop, channel: fcm }
            exp_annotations:
              summary: Over 10% of the fcm recipients of shop fail, dead addresses aside.
              runbook: docs/runbook.md#fanfarerecipientsfailing
      - { alertname: FanfareRecipientsFailing, eval_time: 30m, exp_alerts: [] }

  - name: most of an audience fires; usual churn does not
    interval: 1m
    input_series:
      - series: broadcast_failed_total{app="shop", channel="apns", reason="invalid_address"}
        values: 0x4 9000x30
      - series: broadcast_success_total{app="shop", channel="apns"}
        values: 0x4 1000x30
      - series: broadcast_failed_total{app="shop", channel="fcm", reason="gone"}
        values: 0x4 5000x30
      - series: broadcast_success_total{app="shop", channel="fcm"}
        values: 0x4 95000x30
    alert_rule_test:
      - { alertname: FanfareMassDeactivation, eval_time: 4m, exp_alerts: [] }
      - alertname: FanfareMassDeactivation
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, app: shop, channel: apns }
            exp_annotations:
              summary: Most apns addresses of shop are being switched off as dead.
              runbook: docs/runbook.md#fanfaremassdeactivation
      - { alertname: FanfareMassDeactivation, eval_time: 30m, exp_alerts: [] }

  - name: the nodes' readings are not added up, and a stale one is left out
    interval: 1m
    input_series:
      - series: fanfare_backlog_age_seconds{app="shop", instance="a"}
        values: 6000+60x40
      - series: fanfare_backlog_age_seconds{app="shop", instance="b"}
        values: 6000+60x40
      - series: fanfare_backlog_age_seconds{app="shop", instance="c"}
        values: 9000x40
      - series: fanfare_store_up{instance="a"}
        values: 1x40
      - series: fanfare_store_up{instance="b"}
        values: 1x40
      - series: fanfare_store_up{instance="c"}
        values: 0x40
    alert_rule_test:
      - { alertname: FanfareBacklogOld, eval_time: 15m, exp_alerts: [] }
      - alertname: FanfareBacklogOld
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, app: shop }
            exp_annotations:
              summary: A broadcast of shop has been unfinished for over two hours.
              runbook: docs/runbook.md#fanfarebacklogold

  - name: a receiver that is down for half an hour
    interval: 1m
    input_series:
      - series: fanfare_webhook_backlog_age_seconds{app="shop", webhook="backend", instance="a"}
        values: 0+60x30 0x10
      - series: fanfare_store_up{instance="a"}
        values: 1x40
    alert_rule_test:
      - { alertname: FanfareWebhookFailing, eval_time: 15m, exp_alerts: [] }
      - alertname: FanfareWebhookFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, app: shop, webhook: backend }
            exp_annotations:
              summary: Events have waited for the webhook backend of shop for over 15 minutes.
              runbook: docs/runbook.md#fanfarewebhookfailing
      - { alertname: FanfareWebhookFailing, eval_time: 35m, exp_alerts: [] }
