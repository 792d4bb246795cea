global:
  # Under breaker.open_for, so that no opening of a breaker falls between two scrapes.
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The dashboard and the alerts know the job by this name. List every node, not a load balancer in front of them.
  - job_name: fanfare
    static_configs:
      - targets: ["fanfare:8080"]
