"""Column encoders: from raw columns to the matrix that a learner reads."""
