policy: four-fifths.yaml
favourable: positive
tests:
  - name: Exactly four fifths passes
    rule: four-fifths-yearly
    counts:
      - {group: {sex: Female}, size: 100, selected: 60}
      - {group: {sex: Male}, size: 100, selected: 75}
    expect:
      - {group: {sex: Female}, status: ok}

  - name: One selection fewer is a breach by the plain arithmetic
    rule: four-fifths-yearly
    counts: &just-under
      - {group: {sex: Female}, size: 100, selected: 59}
      - {group: {sex: Male}, size: 100, selected: 75}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: But it is no cause for an early warning
    rule: four-fifths
    counts: *just-under
    expect:
      - {group: {sex: Female}, status: watch}

  - name: A sharp fall in the last days is caught, though the month looks fine
    rule: four-fifths
    counts:
      - {group: {sex: Female}, size: 7000, selected: 2800}
      - {group: {sex: Male}, size: 7000, selected: 2800}
      - {group: {sex: Female}, size: 1000, selected: 150, age: 2d}
      - {group: {sex: Male}, size: 1000, selected: 400, age: 2d}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: A dozen applicants are too few to judge
    rule: four-fifths
    counts:
      - {group: {race: Asian}, size: 12, selected: 1}
      - {group: {race: Black}, size: 300, selected: 120}
      - {group: {race: White}, size: 900, selected: 370}
    expect:
      - {group: {race: Asian}, status: unknown, reason: min_group_size}
      - {group: {race: Black}, status: ok}

  - name: A new version under which a group falls behind
    rule: new-version-selection
    baseline: &previous-version
      - {group: {sex: Female}, size: 10000, selected: 4000}
      - {group: {sex: Male}, size: 10000, selected: 4500}
    counts:
      - {group: {sex: Female}, size: 500, selected: 55}
      - {group: {sex: Male}, size: 500, selected: 225}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: A new version that keeps the gap, and serves another mix of people
    rule: new-version-selection
    baseline: *previous-version
    counts:
      - {group: {sex: Female}, size: 800, selected: 320}
      - {group: {sex: Male}, size: 300, selected: 135}
    expect:
      - {group: {sex: Female}, status: ok}

  - name: A harmed intersection is found
    rule: four-fifths-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, size: 600, selected: 90}
      - {group: {sex: Female, race: White}, size: 5000, selected: 2000}
      - {group: {sex: Male, race: Black}, size: 2400, selected: 960}
      - {group: {sex: Male, race: White}, size: 5000, selected: 2000}
    expect:
      - {group: {sex: Female, race: Black}, status: breach}

  - name: Where all intersections fare alike, the search has one verdict
    rule: four-fifths-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, size: 600, selected: 240}
      - {group: {sex: Female, race: White}, size: 5000, selected: 2000}
      - {group: {sex: Male, race: Black}, size: 2400, selected: 960}
      - {group: {sex: Male, race: White}, size: 5000, selected: 2000}
    expect:
      - {status: ok}
