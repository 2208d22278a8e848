"""Words for people: users' text made harmless, shared phrases, and the progress bar."""
