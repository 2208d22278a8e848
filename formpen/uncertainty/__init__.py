"""The bootstrap: resampled fits, and their spread."""
