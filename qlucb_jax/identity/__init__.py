"""What makes two runs the same run: their values, and the computation of their rules."""
