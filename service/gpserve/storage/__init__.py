"""The database: its tables, its migrations, and one module of queries a table."""
