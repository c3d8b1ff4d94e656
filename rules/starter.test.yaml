policy: starter.yaml
favourable: positive
tests:
  - name: A gap of 15 points among thousands is a breach
    rule: decision-gap
    counts:
      - {group: {sex: Female}, size: 4000, selected: 1200}
      - {group: {sex: Male}, size: 4000, selected: 1800}
    expect:
      - {group: {sex: Female}, status: breach}
      - {group: {sex: Male}, status: ok}

  - name: The same gap among a few dozen could be chance
    rule: decision-gap
    counts:
      - {group: {sex: Female}, size: 40, selected: 12}
      - {group: {sex: Male}, size: 40, selected: 18}
    expect:
      - {group: {sex: Female}, status: watch}

  - name: Gaps in the two kinds of error do not cancel
    rule: error-gap
    counts:
      - {group: {sex: Female}, tp: 1400, fn: 600, fp: 200, tn: 1800}
      - {group: {sex: Male}, tp: 1800, fn: 200, fp: 600, tn: 1400}
    expect:
      - {group: {sex: Female}, metric: tpr, status: breach}
      - {group: {sex: Male}, metric: fpr, status: breach}

  - name: Accuracy of exactly 0.80 passes
    rule: accuracy-floor
    counts:
      - {tp: 400, tn: 400, fp: 100, fn: 100}
    expect:
      - {status: ok}

  - name: Accuracy of 0.70 does not
    rule: accuracy-floor
    counts:
      - {tp: 700, tn: 700, fp: 300, fn: 300}
    expect:
      - {status: breach}

  - name: A new version under which a group falls behind
    rule: new-version
    baseline: &previous-version
      - {group: {sex: Female}, size: 10000, selected: 4000}
      - {group: {sex: Male}, size: 10000, selected: 4500}
    counts:
      - {group: {sex: Female}, size: 500, selected: 55}
      - {group: {sex: Male}, size: 500, selected: 225}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: A new version that keeps the gap, and serves another mix of people
    rule: new-version
    baseline: *previous-version
    counts:
      - {group: {sex: Female}, size: 800, selected: 320}
      - {group: {sex: Male}, size: 300, selected: 135}
    expect:
      - {group: {sex: Female}, status: ok}

  - name: A harmed intersection is found
    rule: decision-gap-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, size: 600, selected: 150}
      - {group: {sex: Female, race: White}, size: 5000, selected: 2500}
      - {group: {sex: Male, race: Black}, size: 2400, selected: 1200}
      - {group: {sex: Male, race: White}, size: 5000, selected: 2500}
    expect:
      - {group: {sex: Female, race: Black}, status: breach}

  - name: Where all intersections fare alike, the search has one verdict
    rule: decision-gap-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, size: 600, selected: 300}
      - {group: {sex: Female, race: White}, size: 5000, selected: 2500}
      - {group: {sex: Male, race: Black}, size: 2400, selected: 1200}
      - {group: {sex: Male, race: White}, size: 5000, selected: 2500}
    expect:
      - {status: ok}
