"""The state of one running process: its connections, its models in memory and its waits."""
