"""The Kafka clients, and the loop that reads topics into the store."""
