"""One run, from settings to run folder. The scripts and the command both call these."""
