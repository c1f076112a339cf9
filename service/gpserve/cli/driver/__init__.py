"""`gpserve run`: a program on this machine as the simulator of the loop."""
