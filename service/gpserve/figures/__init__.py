"""Arrays in, image out. Nothing here knows of models, storage or HTTP."""
