"""report.html: what to change first, and for each query where its time goes."""
