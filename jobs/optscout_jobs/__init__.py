"""What is submitted or scheduled: the coordinator and the command line."""
