"""Reading data files: the clean file's values, or a message that names the cause and the flag."""
