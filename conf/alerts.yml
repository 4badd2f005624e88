# Sample Prometheus alerts for gpucapd. List this file under rule_files in prometheus.yml.
# GpucapDown expects the scrape job to be named "gpucap".
groups:
  - name: gpucap
    rules:
      - alert: GpucapDown
        expr: up{job="gpucap"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "gpucapd on {{ $labels.instance }} does not answer"
          description: "See systemctl status gpucap."

      - alert: GpucapDroppingPackets
        expr: increase(gpucap_dropped_packets_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} drops received packets: {{ $labels.cause }}"
          description: "no_block calls for a faster filter or a larger buffer."

      - alert: GpucapDestinationDroppingPackets
        expr: increase(gpucap_destination_dropped_packets_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.destination }} on {{ $labels.instance }} loses packets: {{ $labels.cause }}"
          description: "Check that destination's disk or link."

      - alert: GpucapMissingPackets
        expr: increase(gpucap_port_missed_packets_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.port }} on {{ $labels.instance }} loses packets before receive"
          description: "Give the port more queues, or cores of its own."

      - alert: GpucapNotDecoding
        expr: >-
          sum without (ether_type) (rate(gpucap_undecoded_packets_total{
          ether_type!~"llc|0x(0806|0842|8035|8808|8809|8863|888e|88cc|88f7|8902|9000)"}[5m]))
          / rate(gpucap_received_packets_total[5m]) >= 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} finds no IP in {{ $value | humanizePercentage }} of its packets"
          description: "Rules may be missing them. gpucapctl stats gives their EtherTypes."

      - alert: GpucapForgettingFlows
        expr: >-
          increase(gpucap_flow_followed_evictions_total[5m]) > 0
          or increase(gpucap_flow_overflows_total[5m]) > 0
          or increase(gpucap_rule_short_histories_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} lacked memory for flows in the last 5 minutes"
          description: "Parts of conversations may be missing. Raise max_flows or history_buffer."

      - alert: GpucapMissingNames
        expr: >-
          increase(gpucap_name_evictions_total[5m]) > 0
          or increase(gpucap_name_skipped_packets_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} could not reassemble every host name"
          description: "Rules with domains may have missed some. Look for a flood of unfinished hellos."

      - alert: GpucapSuppressingFirstEvents
        expr: increase(gpucap_rule_first_events_suppressed_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Some flows met rule {{ $labels.rule }} on {{ $labels.instance }} with no event"
          description: "More flows matched than event_rate allows. Raise it."

      - alert: GpucapLosingEvents
        expr: increase(gpucap_events_lost_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "The events file on {{ $labels.instance }} lacks events"
          description: "Check that file's disk."

      - alert: GpucapDeletingUnprocessedFiles
        expr: increase(gpucap_destination_deleted_unprocessed_files_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.destination }} on {{ $labels.instance }} deletes files before post_rotate"
          description: "The command is too slow, or retention too short."

      - alert: GpucapUploadsBehind
        expr: gpucap_destination_upload_backlog_files > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.destination }} on {{ $labels.instance }} has {{ $value }} files to upload"
          description: "The store is slow or cannot be reached; see gpucapctl status."

      - alert: GpucapDeletingFilesNotUploaded
        expr: increase(gpucap_destination_deleted_not_uploaded_files_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.destination }} on {{ $labels.instance }} deletes files before they are uploaded"
          description: "The store is slow or cannot be reached, or retention too short."

      - alert: GpucapLinkDown
        expr: gpucap_port_link_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.port }} on {{ $labels.instance }} has no link"
          description: "Check the cable and the far end."

      - alert: GpucapDegraded
        expr: gpucap_degraded == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "gpucapd on {{ $labels.instance }} is degraded"
          description: "gpucapctl status says why."

      - alert: GpucapReloadFailed
        expr: increase(gpucap_reloads_total{result="failed"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A reload failed on {{ $labels.instance }} in the last 15 minutes"
          description: "The earlier rules went on running. gpucapctl status has the reason."

      - alert: GpucapBufferFilling
        expr: gpucap_buffer_used_bytes / gpucap_buffer_size_bytes > 0.8
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "The buffer on {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          description: "The filters are not keeping up. Packets are dropped once it is full."
