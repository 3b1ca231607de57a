"""The command line. Only the commands and their flags are public; these modules are not."""
