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
