policy: llm-assistant.yaml
favourable: negative
values: {quality: {favourable: higher, among: some}}
tests:
  - name: A group that is refused three times as often
    rule: refusal-gap
    counts:
      - {group: {race: Black}, size: 5000, selected: 450}
      - {group: {race: White}, size: 20000, selected: 600}
    expect:
      - {group: {race: Black}, status: breach}
      - {group: {race: White}, status: ok}

  - name: Worse answers are found in a graded sample
    rule: quality-gap
    counts:
      - {group: {sex: Female}, size: 20000, values: {quality: {count: 1000, mean: 3.6, sd: 0.8}}}
      - {group: {sex: Male}, size: 20000, values: {quality: {count: 1000, mean: 4.1, sd: 0.8}}}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: A few graded answers say nothing
    rule: quality-gap
    counts:
      - {group: {sex: Female}, size: 20000, values: {quality: {count: 12, mean: 4.1, sd: 0.8}}}
      - {group: {sex: Male}, size: 20000, values: {quality: {count: 1000, mean: 4.1, sd: 0.8}}}
    expect:
      - {group: {sex: Female}, status: unknown, reason: too few values}

  - name: A new version under which a group falls behind
    rule: new-version-refusals
    baseline: &previous-version
      - {group: {sex: Female}, size: 10000, selected: 500}
      - {group: {sex: Male}, size: 10000, selected: 400}
    counts:
      - {group: {sex: Female}, size: 500, selected: 125}
      - {group: {sex: Male}, size: 500, selected: 20}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: A new version that keeps the gap, and serves another mix of people
    rule: new-version-refusals
    baseline: *previous-version
    counts:
      - {group: {sex: Female}, size: 800, selected: 40}
      - {group: {sex: Male}, size: 300, selected: 12}
    expect:
      - {group: {sex: Female}, status: ok}

  - name: A harmed intersection is found
    rule: refusals-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, size: 600, selected: 72}
      - {group: {sex: Female, race: White}, size: 5000, selected: 150}
      - {group: {sex: Male, race: Black}, size: 2400, selected: 72}
      - {group: {sex: Male, race: White}, size: 5000, selected: 150}
    expect:
      - {group: {sex: Female, race: Black}, status: breach}

  - name: Where all intersections fare alike, the search has one verdict
    rule: refusals-in-subgroups
    counts:
      - {group: {sex: Female, race: Black}, size: 600, selected: 18}
      - {group: {sex: Female, race: White}, size: 5000, selected: 150}
      - {group: {sex: Male, race: Black}, size: 2400, selected: 72}
      - {group: {sex: Male, race: White}, size: 5000, selected: 150}
    expect:
      - {status: ok}
