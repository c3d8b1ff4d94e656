hiring:
  attributes:
    sex: {}
  fields:
    revision: revision
  label_wait: 2d
  threshold: 0.5
pricing:
  attributes:
    sex: {}
  favourable: negative
  values:
    apr: {}
warehouse:
  attributes:
    sex: {}
  favourable: positive
