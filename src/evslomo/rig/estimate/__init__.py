"""The steps that estimate an alignment. `rig.aligner` runs them in order."""
