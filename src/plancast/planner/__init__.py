"""Legal candidate plans for a query, with rows and costs worked out from the catalog alone."""
