"""What the steps are written in, and the driver that chains them. Nothing here pools."""
