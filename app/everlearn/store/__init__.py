"""The database, and all the SQL. Most modules hold one table's queries, which take a connection."""
