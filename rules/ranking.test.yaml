policy: ranking.yaml
rank: {top: 10}
tests:
  - name: A group that seldom reaches the top
    rule: reaching-the-top
    counts:
      - {group: {sex: Female}, ranks: {5: 500, 25: 4500}}
      - {group: {sex: Male}, ranks: {5: 1500, 25: 3500}}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: Both groups reach the top, but one is always at its end
    rule: reaching-the-top
    counts: &at-the-end
      - {group: {sex: Female}, ranks: {10: 2000, 25: 3000}}
      - {group: {sex: Male}, ranks: {1: 2000, 25: 3000}}
    expect:
      - {group: {sex: Female}, status: ok}

  - name: Exposure sees that
    rule: exposure
    counts: *at-the-end
    expect:
      - {group: {sex: Female}, status: breach}

  - name: A new version under which a group falls behind
    rule: new-version-exposure
    baseline: &previous-version
      - {group: {sex: Female}, ranks: {1: 3000, 25: 7000}}
      - {group: {sex: Male}, ranks: {1: 3200, 25: 6800}}
    counts:
      - {group: {sex: Female}, ranks: {1: 50, 25: 950}}
      - {group: {sex: Male}, ranks: {1: 320, 25: 680}}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: A new version that keeps the gap, and serves another mix of people
    rule: new-version-exposure
    baseline: *previous-version
    counts:
      - {group: {sex: Female}, ranks: {1: 300, 25: 700}}
      - {group: {sex: Male}, ranks: {1: 160, 25: 340}}
    expect:
      - {group: {sex: Female}, status: ok}

  - name: An intersection that seldom reaches the top is found
    rule: reaching-the-top-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, ranks: {8: 90, 15: 510}}
      - {group: {sex: Female, race: White}, ranks: {8: 2000, 15: 3000}}
      - {group: {sex: Male, race: Black}, ranks: {8: 960, 15: 1440}}
      - {group: {sex: Male, race: White}, ranks: {8: 2000, 15: 3000}}
    expect:
      - {group: {sex: Female, race: Black}, status: breach}

  - name: A harmed intersection is found
    rule: exposure-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, ranks: {1: 30, 25: 570}}
      - {group: {sex: Female, race: White}, ranks: {1: 2000, 25: 3000}}
      - {group: {sex: Male, race: Black}, ranks: {1: 960, 25: 1440}}
      - {group: {sex: Male, race: White}, ranks: {1: 2000, 25: 3000}}
    expect:
      - {group: {sex: Female, race: Black}, status: breach}

  - name: Where all intersections fare alike, the search has one verdict
    rule: exposure-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, ranks: {1: 240, 25: 360}}
      - {group: {sex: Female, race: White}, ranks: {1: 2000, 25: 3000}}
      - {group: {sex: Male, race: Black}, ranks: {1: 960, 25: 1440}}
      - {group: {sex: Male, race: White}, ranks: {1: 2000, 25: 3000}}
    expect:
      - {status: ok}
