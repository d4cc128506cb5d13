"""Map tree species from airborne lidar and orthoimagery."""
