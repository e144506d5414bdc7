global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: holdfast
    dns_sd_configs:
      - names: [edge, dispatch, auth, session-a, session-b, session-c]
        type: A
        port: 8081
        refresh_interval: 10s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: service
