"""The networks of EFI-Net and EA-VFI, and those that the papers compare with."""
