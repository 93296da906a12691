"""What-if questions, answered by the scheduler's own filters and weighers."""
