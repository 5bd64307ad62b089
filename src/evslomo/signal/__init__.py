"""Event sums, contrast calibration and checks of events against frames."""
