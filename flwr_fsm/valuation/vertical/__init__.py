"""The value of owners who hold different features of the same records."""
