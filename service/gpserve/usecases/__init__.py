"""What the service does, one file a feature. Nothing here knows of HTTP."""
