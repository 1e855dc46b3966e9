"""What a deployed site agrees to disclose, the noise that it adds, and its record of both."""
