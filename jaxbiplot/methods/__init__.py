"""Table in, Fit out: each method is a little float64 algebra on what the engine adds up."""
