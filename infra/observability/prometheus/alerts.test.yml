# promtool test rules alerts.test.yml
# Each case makes an alert fire, beside series that must not.
rule_files: [alerts.yml]

tests:
  - name: The last node stops answering
    interval: 1m
    input_series:
      - series: up{job="moorage", instance="a"}
        values: 1x5 0x5
      - series: up{job="moorage", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: MoorageIsDown, eval_time: 5m}
      - alertname: MoorageIsDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No node answers.
              runbook_url: docs/runbook.md#moorageisdown

  - name: No node is found
    interval: 1m
    input_series:
      - series: up{job="other", instance="a"}
        values: 1x5
    alert_rule_test:
      - alertname: MoorageIsDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No node answers.
              runbook_url: docs/runbook.md#moorageisdown

  - name: One node of two stops answering
    interval: 1m
    input_series:
      - series: up{job="moorage", instance="a"}
        values: 1x10
      - series: up{job="moorage", instance="b"}
        values: 1 1 0x8
    alert_rule_test:
      - {alertname: NodeIsDown, eval_time: 3m}
      - alertname: NodeIsDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: moorage, instance: b}
            exp_annotations:
              summary: The node b does not answer.
              runbook_url: docs/runbook.md#nodeisdown

  - name: One node loses the store
    interval: 1m
    input_series:
      - series: moorage_store_unreachable{instance="a"}
        values: 0x5
      - series: moorage_store_unreachable{instance="b"}
        values: 0 2x4
    alert_rule_test:
      - {alertname: StoreIsUnreachable, eval_time: 1m}
      - alertname: StoreIsUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations:
              summary: The node b is cut off from the store.
              runbook_url: docs/runbook.md#storeisunreachable

  - name: One server fails for good, and one for a moment
    interval: 1m
    input_series:
      - series: moorage_server_failed{server="a"}
        values: 0 1x5
      - series: moorage_server_failed{server="b"}
        values: 0 0 0 0 1 0
    alert_rule_test:
      - {alertname: ServerCannotServe, eval_time: 2m}
      - alertname: ServerCannotServe
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, server: a}
            exp_annotations:
              summary: The server a cannot serve.
              runbook_url: docs/runbook.md#servercannotserve

  - name: One server crashes every minute, and one once
    interval: 1m
    input_series:
      - series: moorage_instance_crashes_total{server="a"}
        values: 0+1x10
      - series: moorage_instance_crashes_total{server="b"}
        values: 0x4 1x5
    alert_rule_test:
      - alertname: ServerKeepsCrashing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, server: a}
            exp_annotations:
              summary: Instances of a keep dying.
              runbook_url: docs/runbook.md#serverkeepscrashing

  - name: One server's calls time out, one's clients make mistakes, and one fails once
    interval: 1m
    input_series:
      - series: mcp_server_operation_duration_seconds_count{server="a"}
        values: 0+90x15
      - series: mcp_server_operation_duration_seconds_count{server="a", error_type="10504"}
        values: 0+10x15
      - series: mcp_server_operation_duration_seconds_count{server="b", error_type="-32602"}
        values: 0+50x15
      - series: mcp_server_operation_duration_seconds_count{server="c", error_type="10502"}
        values: 0x5 1x9
    alert_rule_test:
      - {alertname: CallsAreFailing, eval_time: 5m}
      - alertname: CallsAreFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, server: a}
            exp_annotations:
              summary: Over 5% of the calls to a fail.
              runbook_url: docs/runbook.md#callsarefailing

  - name: One tool mostly fails, one sometimes, and one is hardly used
    interval: 1m
    input_series:
      - series: mcp_server_operation_duration_seconds_count{server="a", gen_ai_tool_name="broken", error_type="tool_error"}
        values: 0+5x20
      - series: mcp_server_operation_duration_seconds_count{server="a", gen_ai_tool_name="broken"}
        values: 0+1x20
      - series: mcp_server_operation_duration_seconds_count{server="a", gen_ai_tool_name="picky", error_type="tool_error"}
        values: 0+5x20
      - series: mcp_server_operation_duration_seconds_count{server="a", gen_ai_tool_name="picky"}
        values: 0+20x20
      - series: mcp_server_operation_duration_seconds_count{server="a", gen_ai_tool_name="rare", error_type="tool_error"}
        values: 0+0.2x20
    alert_rule_test:
      - alertname: ToolKeepsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, server: a, gen_ai_tool_name: broken}
            exp_annotations:
              summary: Most calls of broken on a return an error.
              runbook_url: docs/runbook.md#toolkeepsfailing

  - name: Handshakes take over 5 s with one server, and under with another
    interval: 1m
    input_series:
      - series: moorage_connect_duration_seconds_bucket{server="a", le="5.0"}
        values: 0x15
      - series: moorage_connect_duration_seconds_bucket{server="a", le="10.0"}
        values: 0+6x15
      - series: moorage_connect_duration_seconds_bucket{server="a", le="+Inf"}
        values: 0+6x15
      - series: moorage_connect_duration_seconds_bucket{server="b", le="5.0"}
        values: 0+6x15
      - series: moorage_connect_duration_seconds_bucket{server="b", le="+Inf"}
        values: 0+6x15
    alert_rule_test:
      - {alertname: ConnectingIsSlow, eval_time: 5m}
      - alertname: ConnectingIsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, server: a}
            exp_annotations:
              summary: Clients wait over 5 s to connect to a.
              runbook_url: docs/runbook.md#connectingisslow

  - name: One tool slows down, and one was always slow
    interval: 1m
    input_series:
      - series: mcp_server_operation_duration_seconds_bucket{server="a", mcp_method_name="tools/call", gen_ai_tool_name="slowed", le="1.0"}
        values: 0+6x120 720x20
      - series: mcp_server_operation_duration_seconds_bucket{server="a", mcp_method_name="tools/call", gen_ai_tool_name="slowed", le="10.0"}
        values: 0+6x140
      - series: mcp_server_operation_duration_seconds_bucket{server="a", mcp_method_name="tools/call", gen_ai_tool_name="slowed", le="+Inf"}
        values: 0+6x140
      - series: mcp_server_operation_duration_seconds_bucket{server="a", mcp_method_name="tools/call", gen_ai_tool_name="slow", le="1.0"}
        values: 0x140
      - series: mcp_server_operation_duration_seconds_bucket{server="a", mcp_method_name="tools/call", gen_ai_tool_name="slow", le="10.0"}
        values: 0+6x140
      - series: mcp_server_operation_duration_seconds_bucket{server="a", mcp_method_name="tools/call", gen_ai_tool_name="slow", le="+Inf"}
        values: 0+6x140
    alert_rule_test:
      - {alertname: ToolHasSlowed, eval_time: 120m}
      - alertname: ToolHasSlowed
        eval_time: 140m
        exp_alerts:
          - exp_labels: {severity: warning, server: a, gen_ai_tool_name: slowed}
            exp_annotations:
              summary: The tool slowed on a takes three times as long as it did.
              runbook_url: docs/runbook.md#toolhasslowed

  - name: The same lag is much for one worker, and little for eight
    interval: 1m
    input_series:
      - series: moorage_event_loop_lag_seconds_sum{instance="a"}
        values: 0+30x15
      - series: moorage_workers{instance="a", standing="ready"}
        values: 1x15
      - series: moorage_event_loop_lag_seconds_sum{instance="b"}
        values: 0+30x15
      - series: moorage_workers{instance="b", standing="ready"}
        values: 8x15
    alert_rule_test:
      - alertname: WorkersAreStalling
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The workers of a keep every call waiting.
              runbook_url: docs/runbook.md#workersarestalling

  - name: One limit is met all the time and one once, while strangers try keys
    interval: 1m
    input_series:
      - series: moorage_refusals_total{limit="MOORAGE_MAX_INSTANCES"}
        values: 0+2x15
      - series: moorage_refusals_total{limit="MOORAGE_MAX_BODY_BYTES"}
        values: 0x12 1x2
      - series: moorage_refusals_total{limit="credentials"}
        values: 0+60x15
    alert_rule_test:
      - alertname: RequestsMeetALimit
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, limit: MOORAGE_MAX_INSTANCES}
            exp_annotations:
              summary: Requests keep meeting MOORAGE_MAX_INSTANCES.
              runbook_url: docs/runbook.md#requestsmeetalimit
