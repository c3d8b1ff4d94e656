"""`fairgauge demo`: the whole product on a simulated hiring model or lender that goes wrong."""
