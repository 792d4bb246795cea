# Three nodes on PostgreSQL, for two apps, with an ingress and monitoring.
image:
  repository: registry.shop.example/fanfare
replicaCount: 3
store:
  type: postgres
existingSecret:
  env: fanfare-env
  files: fanfare-files
settings:
  api_key_file: /etc/fanfare/secrets/api-keys
  fcm:
    credentials: /etc/fanfare/secrets/service-account.json
  apns:
    key_file: /etc/fanfare/secrets/AuthKey.p8
    key_id: ABC123DEFG
    team_id: DEF123GHIJ
    topic: com.example.shop
  webpush:
    subject: mailto:push@shop.example
  public:
    origins: [https://shop.example]
    topics: [news, offers]
  apps:
    staging:
      api_key_file: /etc/fanfare/secrets/staging-api-keys
  send:
    timeout: 20s
  retry:
    budget: 0.25
  intake:
    backlog: 2000000
ingress:
  enabled: true
  className: public
  host: push.shop.example
  tls:
    secretName: push-shop-example
metrics:
  serviceMonitor:
    enabled: true
    labels:
      release: prometheus
  prometheusRule:
    enabled: true
    labels:
      release: prometheus
