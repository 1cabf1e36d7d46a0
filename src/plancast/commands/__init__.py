"""One module for each command of `plancast`. Heavy imports wait until it runs."""
