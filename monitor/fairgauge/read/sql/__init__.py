"""Reads tables and queries from any database that SQLAlchemy has a dialect for."""
