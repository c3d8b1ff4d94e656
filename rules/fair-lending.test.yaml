policy: fair-lending.yaml
favourable: positive
values: {apr: {favourable: lower, among: positive}}
threshold: 0.5
tests:
  - name: A gap is found that weighting would pass
    rule: approval-overall
    counts:  # White applicants are approved at 0.6, and Black ones at 0.3.
      - {probabilities: {White: 0.75, Black: 0.25}, size: 8000, selected: 4200}
      - {probabilities: {White: 0.25, Black: 0.75}, size: 8000, selected: 3000}
    expect:
      - {group: {race: Black}, status: breach}
  - name: Probabilities that are the same for everyone are not a pass
    rule: approval-overall
    counts:
      - {probabilities: {White: 0.6, Black: 0.4}, size: 16000, selected: 7200}
    expect:
      - {group: {race: Black}, status: unknown, reason: say too little}
  - name: A gap that the grade explains passes within it
    rule: approval-within-grade
    counts:
      - {group: {grade: A}, probabilities: {White: 0.9, Black: 0.1}, size: 6000, selected: 4800}
      - {group: {grade: A}, probabilities: {White: 0.1, Black: 0.9}, size: 1000, selected: 800}
      - {group: {grade: B}, probabilities: {White: 0.9, Black: 0.1}, size: 1000, selected: 300}
      - {group: {grade: B}, probabilities: {White: 0.1, Black: 0.9}, size: 3000, selected: 900}
    expect:
      - {group: {race: Black}, status: ok}
  - name: A markup within a grade is found
    rule: price-within-grade
    counts:
      - {group: {grade: A}, probabilities: {White: 0.9, Black: 0.1}, selected: 4000,
         values: {apr: {count: 4000, mean: 6, sd: 1}}}
      - {group: {grade: A}, probabilities: {White: 0.1, Black: 0.9}, selected: 2000,
         values: {apr: {count: 2000, mean: 6.4, sd: 1}}}
    expect:
      - {group: {race: Black}, status: breach}
  - name: Lower scores among the approved foretell a gap in repayment
    rule: estimated-repayment-gap
    learning:
      - {probabilities: {White: 0.9, Black: 0.1}, labelled_scores: {0.6: [800, 1200], 0.9: [200, 1800]}}
      - {probabilities: {White: 0.1, Black: 0.9}, labelled_scores: {0.6: [800, 1200], 0.9: [200, 1800]}}
    counts: &applicants
      - {probabilities: {White: 0.9, Black: 0.1}, scores: {0.3: 900, 0.6: 500, 0.9: 3000}}
      - {probabilities: {White: 0.1, Black: 0.9}, scores: {0.3: 900, 0.6: 3000, 0.9: 500}}
    expect:
      - {group: {race: Black}, status: breach}
  - name: With nothing to learn from there is no estimate
    rule: estimated-repayment-gap
    counts: *applicants
    expect:
      - {group: {race: Black}, status: unknown, reason: learning period}

  - name: A new version under which a group falls behind
    rule: new-version-approval-overall
    baseline: &previous-version
      - {group: {sex: Female}, size: 10000, selected: 4000}
      - {group: {sex: Male}, size: 10000, selected: 4500}
    counts:
      - {group: {sex: Female}, size: 500, selected: 55}
      - {group: {sex: Male}, size: 500, selected: 225}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: A new version that keeps the gap, and serves another mix of people
    rule: new-version-approval-overall
    baseline: *previous-version
    counts:
      - {group: {sex: Female}, size: 800, selected: 320}
      - {group: {sex: Male}, size: 300, selected: 135}
    expect:
      - {group: {sex: Female}, status: ok}
  - name: A harmed intersection is found
    rule: approval-overall-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, size: 600, selected: 180}
      - {group: {sex: Female, race: White}, size: 5000, selected: 3000}
      - {group: {sex: Male, race: Black}, size: 2400, selected: 1440}
      - {group: {sex: Male, race: White}, size: 5000, selected: 3000}
    expect:
      - {group: {sex: Female, race: Black}, status: breach}
  - name: Where all intersections fare alike, the search has one verdict
    rule: approval-overall-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, size: 600, selected: 360}
      - {group: {sex: Female, race: White}, size: 5000, selected: 3000}
      - {group: {sex: Male, race: Black}, size: 2400, selected: 1440}
      - {group: {sex: Male, race: White}, size: 5000, selected: 3000}
    expect:
      - {status: ok}
