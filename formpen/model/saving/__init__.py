"""Models as versioned JSON, with no training rows and nothing that runs."""
