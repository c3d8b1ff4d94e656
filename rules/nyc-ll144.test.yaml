policy: nyc-ll144.yaml
favourable: positive
tests:
  - name: An intersection can breach while sex and race each look fine
    rule: early-warning
    counts: &crossed
      - {group: {sex: Female, race: Black}, size: 2000, selected: 500}
      - {group: {sex: Female, race: White}, size: 2000, selected: 1000}
      - {group: {sex: Male, race: Black}, size: 2000, selected: 1000}
      - {group: {sex: Male, race: White}, size: 2000, selected: 500}
    expect:
      - {group: {sex: Female}, status: ok}
      - {group: {race: Black}, status: ok}
      - {group: {sex: Female, race: Black}, status: breach}

  - name: The reporting rule never breaches
    rule: impact-ratios
    counts: *crossed
    expect:
      - {group: {sex: Female, race: Black}, status: ok}

  - name: A category under 2% is neither judged nor the reference
    rule: early-warning
    counts:
      - {group: {race: Asian}, size: 150, selected: 150}
      - {group: {race: Black}, size: 4000, selected: 1600}
      - {group: {race: White}, size: 6000, selected: 2500}
    expect:
      - {group: {race: Asian}, status: unknown, reason: min_group_share}
      - {group: {race: Black}, status: ok}
