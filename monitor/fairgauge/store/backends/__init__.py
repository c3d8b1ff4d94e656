"""SQLite and PostgreSQL behind one interface, and the format of what they hold."""
