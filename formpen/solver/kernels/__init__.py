"""The compiled loops. They allocate nothing, which keeps them quick to compile and to call."""
