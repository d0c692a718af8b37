"""Where frames and given detections come from."""
