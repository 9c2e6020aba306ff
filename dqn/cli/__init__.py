"""What the commands share: composing their settings, and reporting their errors."""
