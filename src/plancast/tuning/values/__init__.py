"""Values for placeholders: for a template that has none, and to try advice on."""
