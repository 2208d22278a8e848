"""Terms and data to Z (the rows as they are) and T (the recorded transforms); X = Z·T."""
