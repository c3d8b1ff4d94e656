lending:
  attributes:
    grade: {}
    race:
      probabilities:
        Black: b
        White: w
    sex: {}
  rescored_every: 30d
  threshold: 0.5
  values:
    apr:
      actual: paid
      favourable: lower
search:
  attributes:
  - sex
  rank:
    top: 2
triage:
  attributes:
  - sex
  classes:
  - approve
  - refer
  - decline
