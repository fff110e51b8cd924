"""From allocated code to the frame and the figures that the harness measures."""
