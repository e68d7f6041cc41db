"""Model files: save, load and compose for prediction."""
