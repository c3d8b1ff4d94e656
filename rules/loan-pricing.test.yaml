policy: loan-pricing.yaml
values: {apr: {favourable: lower}}
tests:
  - name: A group with worse grades pays more
    rule: rate-gap
    counts: &explained
      - {group: {race: Black, grade: A}, values: {apr: {count: 1000, mean: 6, sd: 0.5}}}
      - {group: {race: Black, grade: B}, values: {apr: {count: 3000, mean: 9, sd: 0.5}}}
      - {group: {race: White, grade: A}, values: {apr: {count: 6000, mean: 6, sd: 0.5}}}
      - {group: {race: White, grade: B}, values: {apr: {count: 2000, mean: 9, sd: 0.5}}}
    expect:
      - {group: {race: Black}, status: breach}

  - name: But no more than others with its grades
    rule: rate-gap-within-grade
    counts: *explained
    expect:
      - {group: {race: Black}, status: ok}

  - name: A markup within each grade is found
    rule: rate-gap-within-grade
    counts:
      - {group: {race: Black, grade: A}, values: {apr: {count: 3000, mean: 6.4, sd: 0.5}}}
      - {group: {race: Black, grade: B}, values: {apr: {count: 1000, mean: 9.4, sd: 0.5}}}
      - {group: {race: White, grade: A}, values: {apr: {count: 5000, mean: 6, sd: 0.5}}}
      - {group: {race: White, grade: B}, values: {apr: {count: 3000, mean: 9, sd: 0.5}}}
    expect:
      - {group: {race: Black}, status: breach}

  - name: Groups that share no grade cannot be compared
    rule: rate-gap-within-grade
    counts:
      - {group: {race: Black, grade: B}, values: {apr: {count: 1000, mean: 9, sd: 0.5}}}
      - {group: {race: White, grade: A}, values: {apr: {count: 5000, mean: 6, sd: 0.5}}}
    expect:
      - {group: {race: Black}, status: unknown, reason: too few strata}

  - name: Missing rates are not a pass
    rule: rate-gap
    counts:
      - {group: {sex: Female}, size: 4000, values: {apr: {count: 3000, mean: 7, sd: 1}}}
      - {group: {sex: Male}, values: {apr: {count: 4000, mean: 7, sd: 1}}}
    expect:
      - {group: {sex: Female}, status: unknown, reason: have no apr}

  - name: A harmed intersection is found
    rule: rate-gap-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, values: {apr: {count: 600, mean: 7.7, sd: 1}}}
      - {group: {sex: Female, race: White}, values: {apr: {count: 5000, mean: 7, sd: 1}}}
      - {group: {sex: Male, race: Black}, values: {apr: {count: 2400, mean: 7, sd: 1}}}
      - {group: {sex: Male, race: White}, values: {apr: {count: 5000, mean: 7, sd: 1}}}
    expect:
      - {group: {sex: Female, race: Black}, status: breach}

  - name: Where all intersections fare alike, the search has one verdict
    rule: rate-gap-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, values: {apr: {count: 600, mean: 7, sd: 1}}}
      - {group: {sex: Female, race: White}, values: {apr: {count: 5000, mean: 7, sd: 1}}}
      - {group: {sex: Male, race: Black}, values: {apr: {count: 2400, mean: 7, sd: 1}}}
      - {group: {sex: Male, race: White}, values: {apr: {count: 5000, mean: 7, sd: 1}}}
    expect:
      - {status: ok}
