# The made-up hiring model that the manual's examples use. See docs/README.md.
listen: 127.0.0.1:8470
rules: rules/
models:
  hiring:
    threshold: 0.5
    favourable: positive
    attributes: [sex, race, channel]
    bucket: 1d
