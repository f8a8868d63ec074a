"""What the volunteer, the coordinator and plugins share. Plugin authors start at `potluck.seam`."""

__version__ = "0.1.0"
