# For `promtool test rules`: each sample alert stays quiet while all is well, and then fires.
rule_files:
  - ../../conf/alerts.yml

tests:
  - name: nothing fires on a healthy daemon, despite old losses, a restart and short blips
    interval: 1m
    input_series:
      - { series: 'up{job="gpucap", instance="a"}', values: "1x9 0 1x9" }
      - { series: 'up{job="other", instance="b"}', values: "0x20" }
      - { series: 'gpucap_dropped_packets_total{cause="no_block"}', values: "7x9 _ 0x9" }
      - { series: 'gpucap_destination_dropped_packets_total{cause="disk_full"}', values: "7x9 _ 0x9" }
      - { series: 'gpucap_port_missed_packets_total{port="tap"}', values: "7x9 _ 0x9" }
      - { series: "gpucap_flow_followed_evictions_total", values: "7x9 _ 0x9" }
      - { series: "gpucap_name_skipped_packets_total", values: "7x9 _ 0x9" }
      - { series: "gpucap_rule_first_events_suppressed_total", values: "7x9 _ 0x9" }
      - { series: "gpucap_rule_events_suppressed_total", values: "0+9x20" }
      - { series: "gpucap_events_lost_total", values: "7x9 _ 0x9" }
      - { series: "gpucap_destination_deleted_unprocessed_files_total", values: "7x9 _ 0x9" }
      - { series: "gpucap_destination_deleted_not_uploaded_files_total", values: "7x9 _ 0x9" }
      - { series: "gpucap_destination_upload_backlog_files", values: "1x9 30 2x9" }
      - { series: 'gpucap_port_link_up{port="tap"}', values: "1x10 0 1x8" }
      - { series: "gpucap_degraded", values: "0x10 1 0x8" }
      - { series: "gpucap_received_packets_total", values: "0+100x20" }
      - { series: 'gpucap_undecoded_packets_total{ether_type="0x0806"}', values: "0+50x20" }
      - { series: 'gpucap_undecoded_packets_total{ether_type="0x88b5"}', values: "0+9x20" }
      - { series: 'gpucap_reloads_total{result="failed"}', values: "2x9 _ 0x9" }
      - { series: 'gpucap_reloads_total{result="succeeded"}', values: "0+1x20" }
      - { series: "gpucap_buffer_used_bytes", values: "50x10 99 50x8" }
      - { series: "gpucap_buffer_size_bytes", values: "100x20" }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: a fifth of the packets are of unknown types
    interval: 1m
    input_series:
      - { series: 'gpucap_received_packets_total{instance="a"}', values: "0+100x20" }
      - { series: 'gpucap_undecoded_packets_total{instance="a", ether_type="0x88b5"}', values: "0+8x20" }
      - { series: 'gpucap_undecoded_packets_total{instance="a", ether_type="none"}', values: "0+12x20" }
    alert_rule_test:
      - alertname: GpucapNotDecoding
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "a finds no IP in 20% of its packets"
              description: "Rules may be missing them. gpucapctl stats gives their EtherTypes."

  - name: everything goes wrong after five minutes
    interval: 1m
    input_series:
      - { series: 'up{job="gpucap", instance="b"}', values: "1x5 0x5" }
      - { series: 'gpucap_dropped_packets_total{instance="a", cause="no_block"}', values: "0x5 1x5" }
      - { series: 'gpucap_dropped_packets_total{instance="a", cause="too_long"}', values: "0x11" }
      - series: 'gpucap_destination_dropped_packets_total{instance="a", destination="hits", cause="disk_full"}'
        values: "0x5 1x5"
      - { series: 'gpucap_port_missed_packets_total{instance="a", port="tap"}', values: "0x5 1x5" }
      - { series: 'gpucap_flow_followed_evictions_total{instance="a"}', values: "0x5 1x5" }
      - { series: 'gpucap_rule_first_events_suppressed_total{instance="a", rule="iocs"}', values: "0x5 1x5" }
      - { series: 'gpucap_events_lost_total{instance="a"}', values: "0x5 1x5" }
      - { series: 'gpucap_name_skipped_packets_total{instance="a"}', values: "0x5 1x5" }
      - series: 'gpucap_destination_deleted_unprocessed_files_total{instance="a", destination="hits"}'
        values: "0x5 1x5"
      - series: 'gpucap_destination_deleted_not_uploaded_files_total{instance="a", destination="hits"}'
        values: "0x5 1x5"
      - series: 'gpucap_destination_upload_backlog_files{instance="a", destination="hits"}'
        values: "20+5x10"
      - { series: 'gpucap_port_link_up{instance="a", port="ids"}', values: "1x5 0x5" }
      - { series: 'gpucap_degraded{instance="a"}', values: "0x5 1x5" }
      - { series: 'gpucap_reloads_total{instance="a", result="failed"}', values: "0x5 1x5" }
      - { series: 'gpucap_buffer_used_bytes{instance="a"}', values: "10x5 90x5" }
      - { series: 'gpucap_buffer_size_bytes{instance="a"}', values: "100x11" }
    alert_rule_test:
      - alertname: GpucapDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, job: gpucap, instance: b }
            exp_annotations:
              summary: "gpucapd on b does not answer"
              description: "See systemctl status gpucap."
      - alertname: GpucapDroppingPackets
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, cause: no_block }
            exp_annotations:
              summary: "a drops received packets: no_block"
              description: "no_block calls for a faster filter or a larger buffer."
      - alertname: GpucapDestinationDroppingPackets
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, destination: hits, cause: disk_full }
            exp_annotations:
              summary: "hits on a loses packets: disk_full"
              description: "Check that destination's disk or link."
      - alertname: GpucapMissingPackets
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, port: tap }
            exp_annotations:
              summary: "tap on a loses packets before receive"
              description: "Give the port more queues, or cores of its own."
      - alertname: GpucapForgettingFlows
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "a lacked memory for flows in the last 5 minutes"
              description: "Parts of conversations may be missing. Raise max_flows or history_buffer."
      - alertname: GpucapMissingNames
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "a could not reassemble every host name"
              description: "Rules with domains may have missed some. Look for a flood of unfinished hellos."
      - alertname: GpucapSuppressingFirstEvents
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, rule: iocs }
            exp_annotations:
              summary: "Some flows met rule iocs on a with no event"
              description: "More flows matched than event_rate allows. Raise it."
      - alertname: GpucapLosingEvents
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: "The events file on a lacks events"
              description: "Check that file's disk."
      - alertname: GpucapDeletingUnprocessedFiles
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, destination: hits }
            exp_annotations:
              summary: "hits on a deletes files before post_rotate"
              description: "The command is too slow, or retention too short."
      - alertname: GpucapUploadsBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, destination: hits }
            exp_annotations:
              summary: "hits on a has 60 files to upload"
              description: "The store is slow or cannot be reached; see gpucapctl status."
      - alertname: GpucapDeletingFilesNotUploaded
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, destination: hits }
            exp_annotations:
              summary: "hits on a deletes files before they are uploaded"
              description: "The store is slow or cannot be reached, or retention too short."
      - alertname: GpucapLinkDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, port: ids }
            exp_annotations:
              summary: "ids on a has no link"
              description: "Check the cable and the far end."
      - alertname: GpucapDegraded
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "gpucapd on a is degraded"
              description: "gpucapctl status says why."
      - alertname: GpucapReloadFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, result: failed }
            exp_annotations:
              summary: "A reload failed on a in the last 15 minutes"
              description: "The earlier rules went on running. gpucapctl status has the reason."
      - alertname: GpucapBufferFilling
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "The buffer on a is 90% full"
              description: "The filters are not keeping up. Packets are dropped once it is full."
