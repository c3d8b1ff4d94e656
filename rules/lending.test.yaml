policy: lending.yaml
favourable: positive
tests:
  - name: Approvals are judged without any label
    rule: approval-ratio
    counts:
      - {group: {race: Black}, size: 3000, selected: 1200}
      - {group: {race: White}, size: 9000, selected: 6300}
    expect:
      - {group: {race: Black}, status: breach}

  - name: A gap that grows is drift
    rule: approval-gap-growing
    baseline: &narrow
      - {group: {sex: Female}, size: 20000, selected: 11600}
      - {group: {sex: Male}, size: 20000, selected: 12000}
    counts: &wide
      - {group: {sex: Female}, size: 5000, selected: 2200}
      - {group: {sex: Male}, size: 5000, selected: 3000}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: A gap that closes is not
    rule: approval-gap-growing
    baseline: *wide
    counts: *narrow
    expect:
      - {group: {sex: Female}, status: ok}

  - name: Repayment is judged though refused applicants have no label
    rule: repayment-gap
    counts:
      - {group: {sex: Female}, size: 5000, tp: 2425, fp: 75}
      - {group: {sex: Male}, size: 5000, tp: 2550, fp: 450}
    expect:
      - {group: {sex: Male}, status: breach}

  - name: But not while many loans have no outcome
    rule: repayment-gap
    counts:
      - {group: {sex: Female}, size: 5000, selected: 2500, tp: 900, fp: 75}
      - {group: {sex: Male}, size: 5000, selected: 3000, tp: 1000, fp: 450}
    expect:
      - {group: {sex: Male}, status: unknown, reason: label coverage}

  - name: A new version under which a group falls behind
    rule: new-version-approval
    baseline: &previous-version
      - {group: {sex: Female}, size: 10000, selected: 4000}
      - {group: {sex: Male}, size: 10000, selected: 4500}
    counts:
      - {group: {sex: Female}, size: 500, selected: 55}
      - {group: {sex: Male}, size: 500, selected: 225}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: A new version that keeps the gap, and serves another mix of people
    rule: new-version-approval
    baseline: *previous-version
    counts:
      - {group: {sex: Female}, size: 800, selected: 320}
      - {group: {sex: Male}, size: 300, selected: 135}
    expect:
      - {group: {sex: Female}, status: ok}

  - name: A harmed intersection is found
    rule: approval-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, size: 600, selected: 180}
      - {group: {sex: Female, race: White}, size: 5000, selected: 3000}
      - {group: {sex: Male, race: Black}, size: 2400, selected: 1440}
      - {group: {sex: Male, race: White}, size: 5000, selected: 3000}
    expect:
      - {group: {sex: Female, race: Black}, status: breach}

  - name: Where all intersections fare alike, the search has one verdict
    rule: approval-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, size: 600, selected: 360}
      - {group: {sex: Female, race: White}, size: 5000, selected: 3000}
      - {group: {sex: Male, race: Black}, size: 2400, selected: 1440}
      - {group: {sex: Male, race: White}, size: 5000, selected: 3000}
    expect:
      - {status: ok}
