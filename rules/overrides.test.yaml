policy: overrides.yaml
favourable: positive
tests:
  - name: Three times the refusals is a breach, though the gap is two points
    rule: refused-despite-passing
    counts:
      - {group: {sex: Female, recommendation: pass}, size: 5000, selected: 4850}
      - {group: {sex: Male, recommendation: pass}, size: 5000, selected: 4950}
    expect:
      - {group: {sex: Female}, status: breach}

  - name: The group that is let through less often is the one in breach
    rule: accepted-despite-failing
    counts:
      - {group: {race: Black, recommendation: fail}, size: 3000, selected: 60}
      - {group: {race: White, recommendation: fail}, size: 6000, selected: 480}
    expect:
      - {group: {race: Black}, status: breach}
      - {group: {race: White}, status: ok}

  - name: Even overrides pass, whoever the model favours
    rule: refused-despite-passing
    counts:
      - {group: {sex: Female, recommendation: pass}, size: 2000, selected: 1900}
      - {group: {sex: Female, recommendation: fail}, size: 6000, selected: 100}
      - {group: {sex: Female, recommendation: refer}, size: 500, selected: 100}
      - {group: {sex: Male, recommendation: pass}, size: 6000, selected: 5700}
    expect:
      - {group: {sex: Female}, status: ok}

  - name: But not while refusals lack their recommendation
    rule: refused-despite-passing
    counts:
      - {group: {sex: Female, recommendation: pass}, size: 2000, selected: 1900}
      - {group: {sex: Female}, size: 100, selected: 0}
      - {group: {sex: Male, recommendation: pass}, size: 6000, selected: 5700}
    expect:
      - {group: {sex: Female}, status: unknown, reason: no recommendation}
