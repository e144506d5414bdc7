global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: holdfast
    dns_sd_configs:
      - names: [edge, dispatch,
                auth, auth-2, auth-3,
                session-a, session-a-2, session-a-3,
                session-b, session-b-2, session-b-3,
                session-c, session-c-2, session-c-3]
        type: A
        port: 8081
        refresh_interval: 10s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: service
      - source_labels: [__meta_dns_name]
        regex: (auth|session-[a-z])(-[0-9])?
        target_label: group
