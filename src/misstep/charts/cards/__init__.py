"""Each function here asks an analysis one question, and lays the answer out for the dashboard and the report."""
