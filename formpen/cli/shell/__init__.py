"""`formpen shell`: a prompt at which formulas are fitted to one file."""
