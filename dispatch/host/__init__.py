"""What the operating system allows this process."""
