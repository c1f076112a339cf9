"""How far a model can be trusted, and cuts through it to look at."""
