"""The arrays that copies write and the caller reads. Knows neither games nor processes."""
