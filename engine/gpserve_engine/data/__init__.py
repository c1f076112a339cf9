"""What a model is fitted to: runs, and the distributions of the inputs."""
