"""Reading pictures, and finding the window to crop."""
