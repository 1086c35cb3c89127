"""The one front, which the command line and the apps call too."""
