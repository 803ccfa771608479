"""What a frozen backbone sees in each photo: regions, the cache, and statistics."""
