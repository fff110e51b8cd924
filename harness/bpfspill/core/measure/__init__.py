"""The one way to compile and measure, the fault detectors, and the cached job runner."""
