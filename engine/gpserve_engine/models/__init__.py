"""The `Emulator` interface, the kinds of model that implement it, and their stored form."""
