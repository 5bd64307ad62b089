"""Video files: frames, colour and sound, in and out."""
