"""Files in and out: tables, exported models and archives. None needs a server or a database."""
