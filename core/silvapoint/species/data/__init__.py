"""Read a survey's lidar, imagery and labels as patches."""
