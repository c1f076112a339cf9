"""The bodies of requests and answers, one module a resource."""

# A process that will use few schemas, and describe none, may set this before it imports any.
# Each is then built when it is first used, and its source is not read for its fields' docstrings.
SPARING = False
