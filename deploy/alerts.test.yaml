# promtool test rules alerts.test.yaml
# Each alert is silent while all is well, and fires once its trouble has lasted.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="chordal",instance="a"}', values: 1 1 0x40 }
    alert_rule_test:
      - { alertname: ChordalNodeDown, eval_time: 2m }
      - alertname: ChordalNodeDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: chordal, instance: a, severity: warning }
            exp_annotations: { summary: "Prometheus cannot scrape a." }
  - interval: 1m
    input_series:
      - { series: 'chordal_missing_nodes{job="chordal",instance="a"}', values: 0 0 1x40 }
    alert_rule_test:
      - { alertname: ChordalNodesMissing, eval_time: 2m }
      - alertname: ChordalNodesMissing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: chordal, severity: warning }
            exp_annotations: { summary: "Members have gone without leaving. `chordal ring` names them: start, replace or dismiss each." }
  - interval: 1m
    input_series:
      - { series: 'chordal_copies_possible{job="chordal",instance="a"}', values: 3 3 2x40 }
      - { series: 'chordal_copies_wanted{job="chordal",instance="a"}', values: 3x42 }
    alert_rule_test:
      - { alertname: ChordalTooFewCopies, eval_time: 2m }
      - alertname: ChordalTooFewCopies
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: chordal, severity: critical }
            exp_annotations: { summary: "The ring has fewer nodes than it should keep copies." }
  - interval: 1m
    input_series:
      - { series: 'chordal_zones{job="chordal",instance="a"}', values: 3 3 2x40 }
      - { series: 'chordal_zones{job="plain",instance="b"}', values: 0x42 }
    alert_rule_test:
      - { alertname: ChordalTooFewZones, eval_time: 2m }
      - alertname: ChordalTooFewZones
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: chordal, severity: warning }
            exp_annotations: { summary: "The ring has under three zones, and would not outlast the loss of one." }
  - interval: 1m
    input_series:
      - { series: 'chordal_ready{instance="a"}', values: 1 1 0x40 }
    alert_rule_test:
      - { alertname: ChordalNotReady, eval_time: 2m }
      - alertname: ChordalNotReady
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: "a has long been unready. `chordal status` says why." }
  - interval: 1m
    input_series:
      - { series: 'chordal_lost_arcs{instance="a"}', values: 0 0 1x40 }
    alert_rule_test:
      - { alertname: ChordalKeysLost, eval_time: 2m }
      - alertname: ChordalKeysLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations: { summary: "a can find no copy of some keys. Start a node that had them, or run `chordal accept-loss`." }
  - interval: 1m
    input_series:
      - { series: 'chordal_disk_failing{instance="a"}', values: 0 0 1x40 }
    alert_rule_test:
      - { alertname: ChordalDiskFailing, eval_time: 2m }
      - alertname: ChordalDiskFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations: { summary: "a has a full or failing disk." }
  - interval: 1m
    input_series:
      - { series: 'chordal_unreachable{instance="a"}', values: 0 0 1x40 }
    alert_rule_test:
      - { alertname: ChordalUnreachable, eval_time: 2m }
      - alertname: ChordalUnreachable
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations: { summary: "a reaches its peers, but they cannot reach it." }
  - interval: 1m
    input_series:
      - { series: 'chordal_clock_astray{instance="a"}', values: 0 0 1x40 }
    alert_rule_test:
      - { alertname: ChordalClockAstray, eval_time: 2m }
      - alertname: ChordalClockAstray
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: "a has a clock that is over 5 s from its peers." }
  - interval: 1m
    input_series:
      - { series: 'chordal_long_split{instance="a"}', values: 0 0 1x40 }
    alert_rule_test:
      - { alertname: ChordalLongSplit, eval_time: 2m }
      - alertname: ChordalLongSplit
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations: { summary: "a has met the far side of a long split. Run `chordal give-way` on one side." }
  - interval: 1m
    input_series:
      - { series: 'chordal_atomic_groups_leaderless{instance="a"}', values: 0 0 1x40 }
    alert_rule_test:
      - { alertname: ChordalGroupsLeaderless, eval_time: 2m }
      - alertname: ChordalGroupsLeaderless
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations: { summary: "a has groups of atomic keys without a leader. See `chordal atomic groups`." }
  - interval: 1m
    input_series:
      - { series: 'chordal_atomic_founded_twice{instance="a"}', values: 0 0 1x40 }
    alert_rule_test:
      - { alertname: ChordalFoundedTwice, eval_time: 2m }
      - alertname: ChordalFoundedTwice
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations: { summary: "a has met a second space of atomic keys. See `chordal atomic groups`." }
  - interval: 1m
    input_series:
      - { series: 'chordal_requests_total{instance="a",outcome="ok"}', values: 0+600x42 }
      - { series: 'chordal_requests_total{instance="a",outcome="error"}', values: 0 1 2+60x40 }
      - { series: 'chordal_requests_total{instance="b",outcome="ok"}', values: 0+600x42 }
      - { series: 'chordal_requests_total{instance="b",outcome="error"}', values: 0+6x42 }
    alert_rule_test:
      - { alertname: ChordalRequestsFail, eval_time: 2m }
      - alertname: ChordalRequestsFail
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: "Over 5% of the requests to a fail." }
