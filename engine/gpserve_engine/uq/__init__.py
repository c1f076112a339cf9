"""What the output does when the inputs are uncertain."""
