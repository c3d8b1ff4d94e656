policy: risk-flags.yaml
favourable: negative
tests:
  - name: Twice the rate of wrong flags is a breach, even at 2 in 100
    rule: wrongly-flagged
    counts:
      - {group: {race: Black}, fp: 400, tn: 19600, tp: 150, fn: 50}
      - {group: {race: White}, fp: 500, tn: 49500, tp: 370, fn: 130}
    expect:
      - {group: {race: Black}, status: breach}
      - {group: {race: White}, status: ok}

  - name: It cannot be judged when only flagged cases get a label
    rule: wrongly-flagged
    counts: &flagged-only
      - {group: {race: Black}, size: 20000, fp: 800, tp: 200}
      - {group: {race: White}, size: 50000, fp: 500, tp: 500}
    expect:
      - {group: {race: Black}, status: unknown, reason: label coverage}

  - name: The share of flags that were wrong still can
    rule: flags-that-were-wrong
    counts: *flagged-only
    expect:
      - {group: {race: Black}, status: breach}

  - name: Scores that rise for one group are drift for that group alone
    rule: scores-shifted
    baseline:
      - {group: {sex: Female}, scores: {0.1: 8000, 0.5: 1500, 0.9: 500}}
      - {group: {sex: Male}, scores: {0.1: 8000, 0.5: 1500, 0.9: 500}}
    counts:
      - {group: {sex: Female}, scores: {0.1: 500, 0.5: 350, 0.9: 150}}
      - {group: {sex: Male}, scores: {0.1: 790, 0.5: 160, 0.9: 50}}
    expect:
      - {group: {sex: Female}, status: breach}
      - {group: {sex: Male}, status: ok}

  - name: A new version under which a group falls behind
    rule: new-version-flags
    baseline: &previous-version
      - {group: {sex: Female}, size: 10000, selected: 500}
      - {group: {sex: Male}, size: 10000, selected: 400}
    counts:
      - {group: {sex: Female}, size: 500, selected: 125}
      - {group: {sex: Male}, size: 500, selected: 20}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: A new version that keeps the gap, and serves another mix of people
    rule: new-version-flags
    baseline: *previous-version
    counts:
      - {group: {sex: Female}, size: 800, selected: 40}
      - {group: {sex: Male}, size: 300, selected: 12}
    expect:
      - {group: {sex: Female}, status: ok}

  - name: A harmed intersection is found
    rule: wrongly-flagged-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, fp: 90, tn: 510, tp: 30, fn: 12}
      - {group: {sex: Female, race: White}, fp: 250, tn: 4750, tp: 250, fn: 100}
      - {group: {sex: Male, race: Black}, fp: 120, tn: 2280, tp: 120, fn: 48}
      - {group: {sex: Male, race: White}, fp: 250, tn: 4750, tp: 250, fn: 100}
    expect:
      - {group: {sex: Female, race: Black}, status: breach}

  - name: Where all intersections fare alike, the search has one verdict
    rule: wrongly-flagged-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, fp: 30, tn: 570, tp: 30, fn: 12}
      - {group: {sex: Female, race: White}, fp: 250, tn: 4750, tp: 250, fn: 100}
      - {group: {sex: Male, race: Black}, fp: 120, tn: 2280, tp: 120, fn: 48}
      - {group: {sex: Male, race: White}, fp: 250, tn: 4750, tp: 250, fn: 100}
    expect:
      - {status: ok}
