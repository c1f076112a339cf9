"""The tasks that compute the numbers of each figure, and have `gpserve.figures` draw them."""
