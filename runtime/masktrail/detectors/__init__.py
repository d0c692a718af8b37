"""What finds objects on keyframes."""
