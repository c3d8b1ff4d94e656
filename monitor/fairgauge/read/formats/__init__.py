"""The formats in which messages come: JSON, Avro and KServe's."""
