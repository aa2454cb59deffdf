# Alert rules for Prometheus. They take it that the job of a ring is named chordal.
groups:
  - name: chordal
    rules:
      - alert: ChordalNodeDown
        expr: up{job="chordal"} == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}."
      - alert: ChordalNodesMissing
        expr: max by (job) (chordal_missing_nodes) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Members have gone without leaving. `chordal ring` names them: start, replace or dismiss each."
      - alert: ChordalTooFewCopies
        expr: min by (job) (chordal_copies_possible - chordal_copies_wanted) < 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The ring has fewer nodes than it should keep copies."
      - alert: ChordalTooFewZones
        expr: min by (job) (chordal_zones > 0) < 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The ring has under three zones, and would not outlast the loss of one."
      - alert: ChordalNotReady
        expr: chordal_ready == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has long been unready. `chordal status` says why."
      - alert: ChordalKeysLost
        expr: chordal_lost_arcs > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} can find no copy of some keys. Start a node that had them, or run `chordal accept-loss`."
      - alert: ChordalDiskFailing
        expr: chordal_disk_failing > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has a full or failing disk."
      - alert: ChordalUnreachable
        expr: chordal_unreachable > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} reaches its peers, but they cannot reach it."
      - alert: ChordalClockAstray
        expr: chordal_clock_astray > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has a clock that is over 5 s from its peers."
      - alert: ChordalLongSplit
        expr: chordal_long_split > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has met the far side of a long split. Run `chordal give-way` on one side."
      - alert: ChordalGroupsLeaderless
        expr: chordal_atomic_groups_leaderless > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has groups of atomic keys without a leader. See `chordal atomic groups`."
      - alert: ChordalFoundedTwice
        expr: chordal_atomic_founded_twice > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has met a second space of atomic keys. See `chordal atomic groups`."
      - alert: ChordalRequestsFail
        expr: >
          sum by (job, instance) (rate(chordal_requests_total{outcome="error"}[5m]))
          > 0.05 * sum by (job, instance) (rate(chordal_requests_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of the requests to {{ $labels.instance }} fail."
